#include "base/rows/json_row.h"

#include "base/bounded.h"
#include "base/rows/text.h"
#include "base/utf8.h"

#include <ctype.h>
#include <string.h>

enum { QUICK_DEPTH = 64, SHOWN_BYTES = 60 };

// Each skip_ function returns the end of what it names, or NULL if the text is not plainly that.
// The parser then decides, so they may refuse too much, but never too little.

static const char *skip_spaces(const char *at, const char *end) {
    while (at < end && (*at == ' ' || *at == '\n' || *at == '\t' || *at == '\r'))
        at++;
    return at;
}

static uint64_t bytes_below(uint64_t word, unsigned limit) {
    const uint64_t ones = 0x0101010101010101;
    return (word - ones * limit) & ~word & ones * 0x80;
}

// Up to a quote, a backslash or a control character, eight bytes at a time (little-endian).
static const char *skip_plain(const char *at, const char *end) {
    for (uint64_t word; end - at >= 8; at += 8) {
        memcpy(&word, at, 8);
        uint64_t stops = bytes_below(word, ' ') | bytes_below(word ^ 0x2222222222222222, 1) |
                         bytes_below(word ^ 0x5c5c5c5c5c5c5c5c, 1);
        if (stops)
            return at + __builtin_ctzll(stops) / 8;
    }
    while (at < end && (unsigned char)*at >= ' ' && *at != '"' && *at != '\\')
        at++;
    return at;
}

static const char *skip_escape(const char *at, const char *end, bool key) {
    if (end - at >= 2 && at[1] && strchr("n\"\\/bfrt", at[1]))
        return at + 2;
    if (end - at < 6 || at[1] != 'u' || (key && memcmp(at + 2, "0000", 4) == 0))
        return NULL;
    for (int i = 2; i < 6; i++)
        if (!isxdigit((unsigned char)at[i]))
            return NULL;
    return at + 6;
}

static const char *skip_string(const char *at, const char *end, bool key) {
    if (at == end || *at++ != '"')
        return NULL;
    while (at && (at = skip_plain(at, end)) < end) {
        if (*at != '\\')
            return *at == '"' ? at + 1 : NULL;
        at = skip_escape(at, end, key);
    }
    return NULL;
}

static const char *skip_digits(const char *at, const char *end) {
    const char *start = at;
    while (at < end && *at >= '0' && *at <= '9')
        at++;
    return at > start ? at : NULL;
}

static const char *skip_number(const char *at, const char *end) {
    at += *at == '-';
    at = at < end && *at == '0' ? at + 1 : skip_digits(at, end);
    if (at && at < end && *at == '.')
        at = skip_digits(at + 1, end);
    if (at && end - at >= 2 && (*at == 'e' || *at == 'E'))
        at = skip_digits(at + 1 + (at[1] == '+' || at[1] == '-'), end);
    return at;
}

static const char *skip_word(const char *at, const char *end, const char *word) {
    size_t size = strlen(word);
    return (size_t)(end - at) >= size && memcmp(at, word, size) == 0 ? at + size : NULL;
}

static const char *skip_value(const char *at, const char *end, int depth);

static const char *skip_members(const char *at, const char *end, char close, int depth) {
    at = skip_spaces(at + 1, end);
    if (at < end && *at == close)
        return at + 1;
    while (depth < QUICK_DEPTH) {
        if (close == '}') {
            at = skip_string(at, end, true);
            at = at ? skip_word(skip_spaces(at, end), end, ":") : NULL;
        }
        at = at ? skip_value(skip_spaces(at, end), end, depth + 1) : NULL;
        if (!at || (at = skip_spaces(at, end)) == end)
            return NULL;
        if (*at != ',')
            return *at == close ? at + 1 : NULL;
        at = skip_spaces(at + 1, end);
    }
    return NULL;
}

static const char *skip_value(const char *at, const char *end, int depth) {
    switch (at < end ? *at : '\0') {
    case '\0':
        return NULL;
    case '"':
        return skip_string(at, end, false);
    case '{':
        return skip_members(at, end, '}', depth);
    case '[':
        return skip_members(at, end, ']', depth);
    case 't':
        return skip_word(at, end, "true");
    case 'f':
        return skip_word(at, end, "false");
    case 'n':
        return skip_word(at, end, "null");
    case 'N':
        return skip_word(at, end, "NaN");
    default:
        return skip_number(at, end);
    }
}

static bool check_size(const char *text, size_t size, hr_error *err) {
    return hr_json_check_bounded(text, size, HR_MAX_PARSED_MIB, err) ||
           hr_reject(err, "this row is %s", err->message);
}

bool hr_json_row_parse(const char *text, size_t size, bool own_line, json_t **row, hr_error *err) {
    *row = NULL;
    const char *end = text + size, *start = skip_spaces(text, end);
    bool object = start < end && *start == '{';
    if (object && !check_size(text, size, err))
        return false;
    if (object && hr_json_parse(text, size, row, err))
        return true;
    if (!hr_text_check_utf8(text, size, err))
        return false;
    size_t shown = end - start < SHOWN_BYTES ? (size_t)(end - start) : SHOWN_BYTES;
    if (!object)
        return hr_reject(err, "%s, but found '%.*s'",
                         own_line ? HR_EXPECTED_LINES : "expected a row, which is a {...} object",
                         (int)hr_utf8_valid_prefix(start, shown), start);
    if (!own_line)
        return hr_reject(err, "counting from the start of this row, it is %s", err->message);
    if (skip_spaces(start + 1, end) == end)
        return hr_reject(err,
                         HR_EXPECTED_LINES ", but this one goes on; join its lines with `jq -c .`");
    return hr_reject(err, "%s; " HR_EXPECTED_LINES, err->message);
}

bool hr_json_row_check(const char *text, size_t size, bool own_line, hr_error *err) {
    const char *end = text + size, *at = skip_spaces(text, end);
    at = at < end && *at == '{' ? skip_value(at, end, 0) : NULL;
    if (at && skip_spaces(at, end) == end)
        return hr_text_check_utf8(text, size, err) && check_size(text, size, err);
    json_t *row;
    bool ok = hr_json_row_parse(text, size, own_line, &row, err);
    json_decref(row);
    return ok;
}
