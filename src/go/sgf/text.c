// Encodings, and places in the text.
#include "base/utf8.h"
#include "go/sgf/sgf.h"

#include <ctype.h>
#include <iconv.h>
#include <string.h>
#include <strings.h>

// Appends the bytes as UTF-8, with U+FFFD for each broken `unit`. False if iconv lacks the charset.
static bool convert(hr_buf *out, const char *charset, size_t unit, const char *bytes, size_t size) {
    iconv_t decoder = iconv_open("UTF-8", charset);
    if ((intptr_t)decoder == -1)
        return false;
    char *in = (char *)bytes;
    while (size) {
        char piece[1024], *to = piece;
        size_t room = sizeof piece, before = size;
        iconv(decoder, &in, &size, &to, &room);
        hr_buf_append(out, piece, sizeof piece - room);
        if (size == before) {
            size_t skipped = unit < size ? unit : size;
            hr_buf_puts(out, "\xef\xbf\xbd");
            in += skipped;
            size -= skipped;
        }
    }
    iconv_close(decoder);
    return true;
}

// By the byte order mark, or else by the zero half of an ASCII letter.
static const char *utf16_order(const uint8_t *bytes, size_t size) {
    if (size < 2)
        return NULL;
    if ((bytes[0] == 0xff && bytes[1] == 0xfe) || (bytes[0] && !bytes[1]))
        return "UTF-16LE";
    if ((bytes[0] == 0xfe && bytes[1] == 0xff) || (!bytes[0] && bytes[1]))
        return "UTF-16BE";
    return NULL;
}

bool hr_sgf_decode(hr_sgf_reader *reader, const char *bytes, size_t size, hr_error *err) {
    const char *order = utf16_order((const uint8_t *)bytes, size);
    if (order) {
        if (!convert(&reader->decoded, order, 2, bytes, size))
            return hr_reject(err, "this system's iconv lacks UTF-16; save the file as UTF-8");
        bytes = hr_buf_text(&reader->decoded);
        size = reader->decoded.size;
    }
    if (!size)
        bytes = "";
    bool marked = size >= 3 && memcmp(bytes, "\xef\xbb\xbf", 3) == 0;
    reader->text = bytes + (marked ? 3 : 0);
    reader->end = bytes + size;
    reader->is_utf8 = hr_utf8_valid_prefix(bytes, size) == size;
    return hr_buf_check(&reader->decoded, err);
}

bool hr_sgf_fault_at(hr_sgf_reader *reader, const char *place, hr_error *err) {
    if (!reader->counted || place < reader->counted) {
        reader->counted = reader->text;
        reader->line = reader->column = 1;
    }
    for (const char *at = reader->counted; at < place; at++) {
        if (*at == '\n' || (*at == '\r' && (at + 1 == reader->end || at[1] != '\n'))) {
            reader->line++;
            reader->column = 1;
        } else {
            reader->column += !reader->is_utf8 || (*at & 0xc0) != 0x80;
        }
    }
    reader->counted = place;
    return hr_fail_in(err, "line %zu, column %zu", reader->line, reader->column);
}

// Files that name one of these mostly hold its superset from Windows.
static const char *const supersets[][2] = {
    {"gb", "GB18030"},   {"euc-cn", "GB18030"}, {"shift", "CP932"},     {"sjis", "CP932"},
    {"x-sjis", "CP932"}, {"euc-kr", "CP949"},   {"ks_c_5601", "CP949"}, {"utf8", "UTF-8"},
};

static void append_in_charset(hr_buf *out, const hr_sgf_property *declared, const char *bytes,
                              size_t size) {
    char name[32] = "";
    for (size_t i = 0, length = 0; declared && i < declared->size && length < sizeof name - 1; i++)
        if (isalnum((uint8_t)declared->value[i]) || declared->value[i] == '-' ||
            declared->value[i] == '_')
            name[length++] = declared->value[i];
    const char *charset = name;
    for (size_t i = 0; i < HR_COUNT(supersets); i++)
        if (strncasecmp(name, supersets[i][0], strlen(supersets[i][0])) == 0)
            charset = supersets[i][1];
    if (*name && convert(out, charset, 1, bytes, size))
        return;
    // SGF's default is Latin-1.
    if (hr_utf8_valid_prefix(bytes, size) == size || !convert(out, "CP1252", 1, bytes, size))
        hr_utf8_append_repaired(out, bytes, size);
}

void hr_sgf_text_of(const hr_sgf_reader *reader, const hr_sgf_property *property, char *out,
                    size_t room) {
    hr_buf text = {0};
    if (property && reader->is_utf8)
        hr_buf_append(&text, property->value, property->size);
    else if (property)
        append_in_charset(&text, hr_sgf_find(reader, "CA"), property->value, property->size);
    size_t size = 0;
    for (size_t i = 0; i < text.size && size < room - 1; i++) {
        bool escaped = text.data[i] == '\\';
        if (escaped && ++i == text.size)
            break;
        char c = text.data[i];
        bool breaks = c == '\n' || c == '\r';
        if (breaks && text.data[i + 1] == '\n' + '\r' - c)
            i++;
        if (!(escaped && breaks))
            out[size++] = (uint8_t)c < ' ' ? ' ' : c;
    }
    out[hr_utf8_valid_prefix(out, size)] = '\0';
    hr_buf_free(&text);
}

bool hr_sgf_refuse(hr_sgf_reader *reader, const hr_sgf_property *property, const char *problem,
                   hr_error *err) {
    char value[32];
    hr_sgf_text_of(reader, property, value, sizeof value);
    hr_error_set(err, HR_BAD_INPUT, "%s[%s] %s", property->name, value, problem);
    return hr_sgf_fault_at(reader, property->start, err);
}
