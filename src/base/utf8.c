#include "base/utf8.h"

#include <string.h>

// Returns how many bytes at `text` belong to one character (at least 1), and how many it needs
// (0 if the first byte starts none). utf8proc does not say where a broken sequence ends.
static size_t measure(const char *text, size_t size, size_t *needed) {
    unsigned char lead = (unsigned char)text[0];
    *needed = lead < 0x80 ? 1 : lead < 0xc2 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    if (lead > 0xf4)
        *needed = 0;
    unsigned char low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    unsigned char high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    size_t taken = 1;
    for (; taken < *needed && taken < size; taken++, low = 0x80, high = 0xbf)
        if ((unsigned char)text[taken] < low || (unsigned char)text[taken] > high)
            break;
    return taken;
}

size_t hr_utf8_valid_prefix(const char *text, size_t size) {
    size_t at = 0, needed;
    while (at < size && measure(text + at, size - at, &needed) == needed)
        at += needed;
    return at;
}

void hr_utf8_append_repaired(hr_buf *out, const char *text, size_t size) {
    for (size_t at = 0, needed; at < size;) {
        size_t valid = hr_utf8_valid_prefix(text + at, size - at);
        hr_buf_append(out, text + at, valid);
        at += valid;
        if (at < size) {
            hr_buf_puts(out, "\xef\xbf\xbd");
            at += measure(text + at, size - at, &needed);
        }
    }
}

size_t hr_utf8_unfinished(const char *text, size_t size) {
    for (size_t tail = 1, needed; tail <= 3 && tail <= size; tail++)
        if (measure(text + size - tail, tail, &needed) == tail && needed > tail)
            return tail;
    return 0;
}

void hr_utf8_append_printable(hr_buf *out, const char *text, size_t size, const char *spared) {
    for (size_t at = 0, length, needed; at < size; at += length) {
        length = measure(text + at, size - at, &needed);
        unsigned char first = (unsigned char)text[at], last = (unsigned char)text[at + length - 1];
        // Terminals also obey U+0080 to U+009F.
        bool control = first < ' ' || first == 0x7f || (first == 0xc2 && last < 0xa0);
        if (control && !(first && strchr(spared, first)))
            hr_buf_printf(out, "\\x%02x", last);
        else
            hr_utf8_append_repaired(out, text + at, length);
    }
}
