#include "base/rows/text.h"

#include "base/utf8.h"

#include <errno.h>
#include <string.h>

enum { READ_BYTES = 1 << 15, SEARCH_BYTES = 1024 };

// Without a byte order mark, UTF-16 shows in the zero half of its ASCII characters. Read in the
// wrong order, spaces and newlines become characters that no text has, so they weigh most.
hr_encoding hr_text_guess_encoding(hr_text_span start) {
    if (hr_text_starts_with(start, "\xff\xfe") || hr_text_starts_with(start, "\xfe\xff"))
        return start.data[0] == '\xff' ? HR_UTF16_LE : HR_UTF16_BE;
    size_t votes[2] = {0}, ascii = 0, spaces = 0, wide_spaces = 0, size = start.size;
    for (size_t i = 0; i < size - size % 2; i++) {
        unsigned char c = (unsigned char)start.data[i];
        bool space = c == ' ' || c == '\n' || c == '\r', wide = c && c < 0x80 && !start.data[i ^ 1];
        votes[i % 2] += wide ? (space ? 64 : 1) : 0;
        ascii += wide;
        spaces += space;
        wide_spaces += wide && space;
    }
    // A stray NUL in other text must not pass, as nearly any bytes decode as UTF-16.
    size -= hr_utf8_unfinished(start.data, size);
    bool latin = ascii > size / 4, spaced = wide_spaces > 1 && wide_spaces > spaces / 2;
    bool unspaced = ascii && spaces <= size / 16 && hr_utf8_valid_prefix(start.data, size) < size;
    if (!latin && !spaced && !unspaced)
        return HR_UTF8;
    return votes[0] >= votes[1] ? HR_UTF16_LE : HR_UTF16_BE;
}

static bool start_at(hr_text_stream *text, hr_text_place place, hr_error *err) {
    hr_buf_truncate(&text->buffer, 0);
    hr_buf_truncate(&text->undecoded, 0);
    text->at = text->counted = 0;
    text->offset = place.offset;
    text->line = place.line;
    text->ended = false;
    return hr_bytes_seek(&text->bytes, place.offset, err);
}

bool hr_text_set_encoding(hr_text_stream *text, hr_encoding encoding, hr_error *err) {
    if (encoding != HR_UTF8) {
        text->decoder = iconv_open("UTF-8", encoding == HR_UTF16_LE ? "UTF-16LE" : "UTF-16BE");
        if ((intptr_t)text->decoder == -1)
            return hr_reject(err, "this system's iconv lacks UTF-16; save the file as UTF-8");
    }
    text->encoding = encoding;
    return start_at(text, (hr_text_place){0, 1}, err);
}

void hr_text_free(hr_text_stream *text) {
    if (text->encoding != HR_UTF8)
        iconv_close(text->decoder);
    hr_bytes_free(&text->bytes);
    hr_buf_free(&text->undecoded);
    hr_buf_free(&text->buffer);
}

static bool append_bytes(hr_text_stream *text, hr_buf *out, hr_error *err) {
    size_t size = out->size, got = 0;
    char *room = hr_buf_extend(out, READ_BYTES);
    if (!room)
        return hr_no_memory(err);
    bool ok = hr_bytes_read(&text->bytes, room, READ_BYTES, &got, err);
    hr_buf_truncate(out, size + got);
    text->ended = !got;
    return ok;
}

static bool decode(hr_text_stream *text, hr_error *err) {
    char *in = text->undecoded.data;
    size_t left = text->undecoded.size, room = 2 * left;
    char *out = hr_buf_extend(&text->buffer, room);
    if (!out)
        return hr_no_memory(err);
    bool broken = iconv(text->decoder, &in, &left, &out, &room) == (size_t)-1 &&
                  (errno != EINVAL || text->ended);
    hr_buf_truncate(&text->buffer, text->buffer.size - room);
    memmove(text->undecoded.data, in, left);
    hr_buf_truncate(&text->undecoded, left);
    return !broken || hr_reject(err, "the UTF-16 text has half a character; if the file was cut "
                                     "short, copy it again, and otherwise save it as UTF-8");
}

// So that an error in reading ahead names the line that it is on.
static void pass_buffered_lines(hr_text_stream *text) {
    for (const char *data = text->buffer.data; text->at < text->buffer.size; text->at++)
        text->line +=
            data[text->at] == '\n' || (data[text->at] == '\r' && data[text->at + 1] != '\n');
}

static bool read_more(hr_text_stream *text, hr_error *err) {
    if (text->at) {
        hr_text_tell(text);
        memmove(text->buffer.data, text->buffer.data + text->at, text->buffer.size - text->at);
        hr_buf_truncate(&text->buffer, text->buffer.size - text->at);
        text->at = text->counted = 0;
    }
    bool ok = text->encoding == HR_UTF8
                  ? append_bytes(text, &text->buffer, err)
                  : append_bytes(text, &text->undecoded, err) && decode(text, err);
    if (!ok)
        pass_buffered_lines(text);
    return ok;
}

bool hr_text_peek(hr_text_stream *text, size_t size, hr_text_span *ahead, hr_error *err) {
    while (text->buffer.size - text->at < size && !text->ended)
        if (!read_more(text, err))
            return false;
    *ahead = (hr_text_span){text->buffer.data + text->at, text->buffer.size - text->at};
    return true;
}

// In short steps, or each line of a file without LF would search the whole buffer.
static size_t find_line_end(const char *data, size_t from, size_t size) {
    for (; from < size; from += SEARCH_BYTES) {
        size_t step = size - from < SEARCH_BYTES ? size - from : SEARCH_BYTES;
        const char *feed = memchr(data + from, '\n', step);
        const char *end = memchr(data + from, '\r', feed ? (size_t)(feed - data) - from : step);
        if (end || feed)
            return (size_t)((end ? end : feed) - data);
    }
    return size;
}

// Before a space if there is one near, where a tokenizer would cut too.
static size_t cutting_point(const char *data, size_t limit) {
    const char *space = memrchr(data + limit / 2, ' ', limit - limit / 2);
    return space ? (size_t)(space - data) : limit - hr_utf8_unfinished(data, limit);
}

bool hr_text_take_line(hr_text_stream *text, size_t limit, hr_text_span *line, bool *whole,
                       hr_error *err) {
    hr_text_span ahead;
    if (!hr_text_peek(text, 3, &ahead, err))
        return false;
    // Any line may have a byte order mark, as files get joined.
    text->at += hr_text_starts_with(ahead, "\xef\xbb\xbf") ? 3 : 0;
    size_t size = 0;
    do {
        // Two more, to see the LF after a CR.
        if (!hr_text_peek(text, size + 2, &ahead, err))
            return false;
        size = find_line_end(ahead.data, size, ahead.size <= limit ? ahead.size : limit + 1);
    } while (size <= limit && size + 2 > ahead.size && !text->ended);
    *whole = size <= limit;
    *line = (hr_text_span){ahead.size ? ahead.data : NULL,
                           *whole ? size : cutting_point(ahead.data, limit)};
    text->at += line->size;
    if (*whole && size < ahead.size) {
        text->at += ahead.data[size] == '\r' && ahead.data[size + 1] == '\n' ? 2 : 1;
        text->line++;
    }
    return true;
}

// The bytes of UTF-16 that a byte of UTF-8 stands for.
static unsigned wide_size(char byte) {
    unsigned char c = (unsigned char)byte;
    return c >= 0xf0 ? 4 : (c & 0xc0) == 0x80 ? 0 : 2;
}

hr_text_place hr_text_tell(hr_text_stream *text) {
    if (text->encoding == HR_UTF8)
        text->offset += text->at - text->counted;
    else
        for (size_t i = text->counted; i < text->at; i++)
            text->offset += wide_size(text->buffer.data[i]);
    text->counted = text->at;
    return (hr_text_place){text->offset, text->line};
}

bool hr_text_seek(hr_text_stream *text, hr_text_place place, hr_error *err) {
    uint64_t offset = hr_text_tell(text).offset;
    if (place.offset < offset || place.offset > text->bytes.offset - text->undecoded.size)
        return start_at(text, place, err);
    if (text->encoding == HR_UTF8)
        text->at += place.offset - offset;
    else
        while (text->at < text->buffer.size &&
               (offset < place.offset || !wide_size(text->buffer.data[text->at])))
            offset += wide_size(text->buffer.data[text->at++]);
    text->line = place.line;
    return true;
}

static bool is_space(char c) {
    return c == ' ' || c == '\t' || c == '\n' || c == '\r';
}

hr_text_span hr_text_trim(hr_text_span span) {
    while (span.size && is_space(span.data[span.size - 1]))
        span.size--;
    for (; span.size && is_space(span.data[0]); span.size--)
        span.data++;
    return span;
}

bool hr_text_starts_with(hr_text_span span, const char *prefix) {
    size_t size = strlen(prefix);
    return span.size >= size && memcmp(span.data, prefix, size) == 0;
}

static size_t ascii_prefix(const char *text, size_t size) {
    size_t at = 0;
    for (uint64_t word; size - at >= 8; at += 8) {
        memcpy(&word, text + at, 8);
        if (word & 0x8080808080808080)
            break;
    }
    while (at < size && !(text[at] & 0x80))
        at++;
    return at;
}

bool hr_text_check_utf8(const char *text, size_t size, hr_error *err) {
    for (size_t at = 0, end; (at += ascii_prefix(text + at, size - at)) < size; at = end) {
        for (end = at; end < size && (text[end] & 0x80);)
            end++;
        at += hr_utf8_valid_prefix(text + at, end - at);
        if (at < end)
            return hr_reject(err,
                             "byte %zu (0x%02x) is not UTF-8; save the file as UTF-8 (in Excel, "
                             "\"CSV UTF-8\"), or convert it, as with `iconv -f cp1252 -t utf-8`",
                             at + 1, (unsigned char)text[at]);
    }
    return true;
}
