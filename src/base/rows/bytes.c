#include "base/rows/bytes.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { WINDOW = 1 << MAX_WBITS, GZIP_WBITS = 16 + MAX_WBITS, TRAILER = 8 };
enum { FIRST_SPAN = 1 << 20, MAX_WINDOW_BYTES = 12 << 20 };
// Bits of z_stream.data_type.
enum { UNUSED_BITS = 7, IN_LAST_BLOCK = 64, BETWEEN_BLOCKS = 128 };

// A deflate block refers to the 32 KiB before it, and may start inside a byte.
typedef struct hr_gzip_point {
    uint64_t stored, offset;
    int bits;
    unsigned char *window; // compressed, so that more points fit
    size_t size;
} gzip_point;

static bool read_at(int fd, void *out, size_t size, uint64_t offset, size_t *got, hr_error *err) {
    ssize_t result;
    do
        result = pread(fd, out, size, (off_t)offset);
    while (result < 0 && errno == EINTR);
    *got = result > 0 ? (size_t)result : 0;
    return result >= 0 || hr_fail_errno(err, "cannot read the file");
}

bool hr_byte_file_open(hr_byte_file *file, const char *path, hr_error *err) {
    *file = (hr_byte_file){.fd = open(path, O_RDONLY | O_CLOEXEC), .span = FIRST_SPAN};
    char magic[2] = {0};
    if (file->fd < 0 || pread(file->fd, magic, sizeof magic, 0) < 0)
        return hr_reject_errno(err, "cannot read %s", path);
    file->gzip = memcmp(magic, "\x1f\x8b", 2) == 0;
    return true;
}

void hr_byte_file_close(hr_byte_file *file) {
    if (file->fd >= 0)
        close(file->fd);
    for (size_t i = 0; i < file->count; i++)
        free(file->points[i].window);
    free(file->points);
}

static void drop_every_other_point(hr_byte_file *file) {
    for (size_t i = 0; i < file->count; i += 2) {
        file->window_bytes -= file->points[i].size + sizeof(gzip_point);
        free(file->points[i].window);
        if (i + 1 < file->count)
            file->points[i / 2] = file->points[i + 1];
    }
    file->count /= 2;
    file->span *= 2;
}

static bool add_point(hr_byte_stream *stream, hr_error *err) {
    hr_byte_file *file = stream->surveyed;
    if (stream->offset < (file->count ? file->points[file->count - 1].offset : 0) + file->span)
        return true;
    unsigned char window[WINDOW], packed[WINDOW + 1024];
    uInt size = 0;
    uLongf packed_size = sizeof packed;
    if (inflateGetDictionary(&stream->zlib, window, &size) != Z_OK ||
        compress2(packed, &packed_size, window, size, Z_BEST_SPEED) != Z_OK ||
        !hr_grow(&file->points, &file->capacity, file->count + 1, sizeof *file->points))
        return hr_no_memory(err);
    unsigned char *kept = malloc(packed_size);
    if (!kept)
        return hr_no_memory(err);
    file->points[file->count++] = (gzip_point){stream->stored - stream->zlib.avail_in,
                                               stream->offset, stream->zlib.data_type & UNUSED_BITS,
                                               memcpy(kept, packed, packed_size), packed_size};
    file->window_bytes += packed_size + sizeof(gzip_point);
    if (file->window_bytes > MAX_WINDOW_BYTES)
        drop_every_other_point(file);
    return true;
}

static bool refill(hr_byte_stream *stream, hr_error *err) {
    size_t got;
    bool ok =
        read_at(stream->file->fd, stream->input, sizeof stream->input, stream->stored, &got, err);
    stream->stored += got;
    stream->zlib.next_in = stream->input;
    stream->zlib.avail_in = (uInt)got;
    return ok;
}

// From the start of the file, without a point.
static bool restart(hr_byte_stream *stream, const gzip_point *point, hr_error *err) {
    z_stream *zlib = &stream->zlib;
    if (!stream->started && inflateInit2(zlib, GZIP_WBITS) != Z_OK)
        return hr_no_memory(err);
    stream->started = true;
    stream->headless = point != NULL;
    stream->between_members = false;
    stream->stored = point ? point->stored - (point->bits > 0) : 0;
    stream->offset = point ? point->offset : 0;
    inflateReset2(zlib, point ? -MAX_WBITS : GZIP_WBITS);
    if (!refill(stream, err))
        return false;
    if (!point)
        return true;
    if (point->bits && zlib->avail_in) {
        inflatePrime(zlib, point->bits, *zlib->next_in++ >> (8 - point->bits));
        zlib->avail_in--;
    }
    unsigned char window[WINDOW];
    uLongf size = sizeof window;
    return (uncompress(window, &size, point->window, point->size) == Z_OK &&
            inflateSetDictionary(zlib, window, (uInt)size) == Z_OK) ||
           hr_no_memory(err);
}

// zlib reads a member's trailer only if it read its header. Zeros may follow, as padding.
static void find_member(hr_byte_stream *stream) {
    z_stream *zlib = &stream->zlib;
    for (; zlib->avail_in && (stream->trailer_left || !*zlib->next_in); zlib->avail_in--) {
        stream->trailer_left -= stream->trailer_left > 0;
        zlib->next_in++;
    }
    if (zlib->avail_in) {
        inflateReset2(zlib, GZIP_WBITS);
        stream->between_members = stream->headless = false;
    }
}

static bool inflate_block(hr_byte_stream *stream, hr_error *err) {
    z_stream *zlib = &stream->zlib;
    uInt room = zlib->avail_out;
    int result = inflate(zlib, Z_BLOCK);
    stream->offset += room - zlib->avail_out;
    if (result == Z_MEM_ERROR)
        return hr_no_memory(err);
    if (result == Z_BUF_ERROR)
        return hr_reject(err, "the gzip data is cut short; copy or download the file again");
    if (result != Z_OK && result != Z_STREAM_END)
        return hr_reject(err, "the gzip data is damaged (%s); copy or download the file again",
                         zlib->msg ? zlib->msg : "unknown cause");
    stream->between_members = result == Z_STREAM_END;
    stream->trailer_left = stream->headless ? TRAILER : 0;
    bool can_start_here =
        result == Z_OK && (zlib->data_type & (BETWEEN_BLOCKS | IN_LAST_BLOCK)) == BETWEEN_BLOCKS;
    return !stream->surveyed || !can_start_here || add_point(stream, err);
}

static bool unpack(hr_byte_stream *stream, char *out, size_t size, size_t *got, hr_error *err) {
    z_stream *zlib = &stream->zlib;
    bool ok = stream->started || restart(stream, NULL, err);
    zlib->next_out = (Bytef *)out;
    zlib->avail_out = (uInt)size;
    while (ok && zlib->avail_out == size && (ok = zlib->avail_in || refill(stream, err))) {
        if (!stream->between_members)
            ok = inflate_block(stream, err);
        else if (zlib->avail_in)
            find_member(stream);
        else
            break;
    }
    *got = size - zlib->avail_out;
    return ok;
}

bool hr_bytes_read(hr_byte_stream *stream, char *out, size_t size, size_t *got, hr_error *err) {
    if (stream->file->gzip)
        return unpack(stream, out, size, got, err);
    bool ok = read_at(stream->file->fd, out, size, stream->offset, got, err);
    stream->stored = stream->offset += *got;
    return ok;
}

static const gzip_point *point_before(const hr_byte_file *file, uint64_t offset) {
    size_t low = 0, high = file->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (file->points[middle].offset <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &file->points[low - 1] : NULL;
}

bool hr_bytes_seek(hr_byte_stream *stream, uint64_t offset, hr_error *err) {
    if (!stream->file->gzip) {
        stream->stored = stream->offset = offset;
        return true;
    }
    const gzip_point *point = point_before(stream->file, offset);
    bool on_the_way = stream->offset <= offset && (!point || point->offset <= stream->offset);
    bool ok = on_the_way || restart(stream, point, err);
    char skipped[1 << 16];
    for (size_t got = 1; ok && got && stream->offset < offset;) {
        uint64_t left = offset - stream->offset;
        ok = unpack(stream, skipped, left < sizeof skipped ? left : sizeof skipped, &got, err);
    }
    return ok;
}

void hr_bytes_free(hr_byte_stream *stream) {
    if (stream->started)
        inflateEnd(&stream->zlib);
}
