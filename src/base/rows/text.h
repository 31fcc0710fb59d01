// A file's bytes as UTF-8 text, by the line, from any place that was passed before.
#ifndef HR_BASE_ROWS_TEXT_H
#define HR_BASE_ROWS_TEXT_H

#include "base/rows/bytes.h"

#include <iconv.h>

typedef enum { HR_UTF8, HR_UTF16_LE, HR_UTF16_BE } hr_encoding;

typedef struct {
    const char *data;
    size_t size;
} hr_text_span;

typedef struct {
    uint64_t offset; // in the unpacked file
    size_t line;
} hr_text_place;

// Start from {.bytes.file = file, .line = 1}, which reads UTF-8. It must not move.
typedef struct {
    hr_byte_stream bytes;
    hr_encoding encoding;
    iconv_t decoder;
    hr_buf undecoded, buffer;
    size_t at, line; // of the next byte of `buffer`; callers may advance both
    size_t counted;  // the byte of `buffer` that came from `offset`
    uint64_t offset;
    bool ended;
} hr_text_stream;

hr_encoding hr_text_guess_encoding(hr_text_span start);
// Goes back to the start. A stream's encoding is set at most once.
bool hr_text_set_encoding(hr_text_stream *text, hr_encoding encoding, hr_error *err);
void hr_text_free(hr_text_stream *text);

// All that is read but not yet taken: at least `size` bytes unless the file ends, and then a NUL.
// Any span is valid until the next call.
bool hr_text_peek(hr_text_stream *text, size_t size, hr_text_span *ahead, hr_error *err);
// Takes a line, without its LF, CRLF or CR, or a byte order mark. Its data is NULL at the end.
// Of a line beyond `limit` bytes (at least 4) it takes a part, and clears *whole.
bool hr_text_take_line(hr_text_stream *text, size_t limit, hr_text_span *line, bool *whole,
                       hr_error *err);
hr_text_place hr_text_tell(hr_text_stream *text);
bool hr_text_seek(hr_text_stream *text, hr_text_place place, hr_error *err);

// Without the spaces, tabs and newlines at either end.
hr_text_span hr_text_trim(hr_text_span span);
bool hr_text_starts_with(hr_text_span span, const char *prefix);
bool hr_text_check_utf8(const char *text, size_t size, hr_error *err);

#endif
