// The bytes of a file, plain or gzipped, from any offset.
#ifndef HR_BASE_ROWS_BYTES_H
#define HR_BASE_ROWS_BYTES_H

#include "base/buf.h"

#include <zlib.h>

// What all the streams of one file share.
typedef struct {
    int fd;
    bool gzip;
    struct hr_gzip_point *points; // where unpacking can start, at least `span` bytes apart
    size_t count, capacity, window_bytes;
    uint64_t span;
} hr_byte_file;

// Close it even after a failure.
bool hr_byte_file_open(hr_byte_file *file, const char *path, hr_error *err);
void hr_byte_file_close(hr_byte_file *file);

// Start from {.file = file}. It must not move.
typedef struct {
    const hr_byte_file *file;
    hr_byte_file *surveyed;  // the same file, for the one stream that adds its access points
    uint64_t stored, offset; // how far it has read, before and after unpacking
    z_stream zlib;
    bool started, headless, between_members;
    size_t trailer_left;
    unsigned char input[1 << 15];
} hr_byte_stream;

// *got is 0 only at the end.
bool hr_bytes_read(hr_byte_stream *stream, char *out, size_t size, size_t *got, hr_error *err);
// Stops at the end if the file is shorter.
bool hr_bytes_seek(hr_byte_stream *stream, uint64_t offset, hr_error *err);
void hr_bytes_free(hr_byte_stream *stream);

#endif
