#include "base/json.h"

#include "base/bounded.h"
#include "base/file.h"
#include "base/utf8.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static size_t string_length(const char *text, size_t size) {
    size_t at = 1;
    while (at < size && text[at] != '"')
        at += text[at] == '\\' ? 2 : 1;
    return at < size ? at + 1 : size;
}

static size_t word_length(const char *text, size_t size) {
    size_t at = 0;
    while (at < size && (isalnum((unsigned char)text[at]) || (text[at] && strchr("+-.", text[at]))))
        at++;
    return at;
}

// Rewrites the bare word at the end of `out` if it is a number that jansson would refuse.
static void widen_word(hr_buf *out, size_t start) {
    const char *word = hr_buf_text(out) + start;
    char *end;
    errno = 0;
    (void)strtoll(word, &end, 10);
    bool huge_integer = errno == ERANGE && !*end;
    // strtod also reads words that JSON lacks, such as inf and 0x1p9999.
    bool spelled_right = !word[strspn(word, "0123456789+-.eE")] || strcmp(word, "NaN") == 0 ||
                         strcmp(word + (word[0] == '-'), "Infinity") == 0;
    bool not_finite = spelled_right && !isfinite(strtod(word, &end)) && !*end;
    if (not_finite) {
        hr_buf_truncate(out, start);
        hr_buf_puts(out, "null");
    } else if (huge_integer) {
        hr_buf_puts(out, ".0");
    }
}

// 0xd800 or 0xdc00 if the text starts by escaping the first or second half of a surrogate pair.
static long surrogate_half(const char *text) {
    char digits[5] = {0};
    if (text[0] == '\\' && text[1] == 'u')
        memcpy(digits, text + 2, strnlen(text + 2, 4));
    long half =
        strspn(digits, "0123456789abcdefABCDEF") == 4 ? strtol(digits, NULL, 16) & 0xfc00 : 0;
    return half == 0xd800 || half == 0xdc00 ? half : 0;
}

// Text that was cut in the middle of an emoji has half a pair, which jansson would refuse.
static void mend_surrogates(char *string) {
    for (char *c = string; (c = strchr(c, '\\')) && c[1]; c += 2) {
        long half = surrogate_half(c);
        if (half == 0xd800 && surrogate_half(c + 6) == 0xdc00)
            c += 6;
        else if (half)
            c[2] = c[3] = c[4] = 'f', c[5] = 'd';
    }
}

static void widen_values(hr_buf *out, const char *text, size_t size) {
    for (size_t at = 0; at < size && !out->failed;) {
        size_t word = word_length(text + at, size - at), start = out->size;
        size_t length = text[at] == '"' ? string_length(text + at, size - at) : word ? word : 1;
        hr_buf_append(out, text + at, length);
        if (word && !out->failed)
            widen_word(out, start);
        if (text[at] == '"' && !out->failed)
            mend_surrogates(out->data + start);
        at += length;
    }
}

bool hr_json_parse(const char *text, size_t size, json_t **value, hr_error *err) {
    if (size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0) {
        text += 3;
        size -= 3;
    }
    *value = NULL;
    if (!hr_json_check_bounded(text, size, HR_MAX_PARSED_MIB, err))
        return false;
    const size_t flags = JSON_DECODE_ANY | JSON_ALLOW_NUL;
    json_error_t problem;
    *value = json_loadb(size ? text : "", size, flags, &problem);
    if (*value)
        return true;
    hr_buf widened = {0};
    widen_values(&widened, text, size);
    if (!widened.failed)
        *value = json_loadb(hr_buf_text(&widened), widened.size, flags, &problem);
    hr_buf_free(&widened);
    if (*value)
        return true;
    if (problem.line > 1)
        return hr_reject(err, "not valid JSON at line %d, column %d: %s", problem.line,
                         problem.column, problem.text);
    return hr_reject(err, "not valid JSON at column %d: %s", problem.column, problem.text);
}

json_t *hr_json_last_line(const char *text, size_t size) {
    const char *end = memrchr(text, '\n', size);
    if (!end)
        return NULL;
    const char *before = memrchr(text, '\n', (size_t)(end - text));
    const char *start = before ? before + 1 : text;
    json_t *line;
    hr_error ignored;
    return hr_json_parse(start, (size_t)(end - start), &line, &ignored) ? line : NULL;
}

hr_json_cost hr_json_measure(const char *text, size_t size) {
    // jansson's blocks with malloc's overhead. A key is counted as a string.
    enum { OBJECT_BYTES = 224, ARRAY_BYTES = 128, STRING_BYTES = 96, ITEM_BYTES = 48 };
    hr_json_cost cost = {.bytes = ITEM_BYTES};
    for (size_t at = 0, depth = 0; at < size; at++) {
        char c = text[at];
        if (c == '"') {
            size_t length = string_length(text + at, size - at);
            cost.bytes += STRING_BYTES + length;
            at += length - 1;
        } else if (c == '{' || c == '[') {
            cost.bytes += ITEM_BYTES + (c == '{' ? OBJECT_BYTES : ARRAY_BYTES);
            depth++;
            cost.depth = depth > cost.depth ? depth : cost.depth;
        } else if (c == '}' || c == ']') {
            depth -= depth > 0;
        } else if (c == ',') {
            cost.bytes += ITEM_BYTES;
        }
    }
    return cost;
}

bool hr_json_load(const char *path, json_t **object, hr_error *err) {
    hr_buf text = {0};
    *object = NULL;
    bool ok = hr_file_read_bounded(path, HR_MAX_JSON_MIB, "a JSON file", &text, err) &&
              (hr_json_parse(text.data, text.size, object, err) || hr_fail_in(err, "%s", path));
    hr_buf_free(&text);
    if (ok && !json_is_object(*object)) {
        json_decref(*object);
        *object = NULL;
        return hr_reject(err, "%s: expected a JSON object", path);
    }
    return ok;
}

void hr_json_append_real(hr_buf *out, double value) {
    char text[32];
    int decimals = 0;
    do
        snprintf(text, sizeof text, "%.*e", decimals, value);
    while (strtod(text, NULL) != value && ++decimals <= 16);
    const char *mark = strchr(text, 'e');
    int exponent = mark ? (int)strtol(mark + 1, NULL, 10) : 0;
    if (exponent < -4 || exponent >= 16)
        hr_buf_puts(out, text);
    else
        hr_buf_printf(out, "%.*f", decimals > exponent ? decimals - exponent : 1, value);
}

static int append_piece(const char *bytes, size_t size, void *out) {
    hr_buf_append(out, bytes, size);
    return 0;
}

void hr_json_append_dump(hr_buf *out, const json_t *value, size_t flags) {
    if (!value || json_dump_callback(value, append_piece, out, flags) != 0)
        out->failed = true;
}

static void append_scalar(hr_buf *out, const json_t *value) {
    if (json_is_real(value))
        hr_json_append_real(out, json_real_value(value));
    else
        hr_json_append_dump(out, value, JSON_ENCODE_ANY);
}

// A negative depth keeps everything on one line.
static void break_line(hr_buf *out, int depth) {
    if (depth >= 0)
        hr_buf_printf(out, "\n%*s", 2 * depth, "");
}

// jansson's own writer prints 0.1 as 0.10000000000000001.
static void append_value(hr_buf *out, const json_t *value, int depth) {
    bool object = json_is_object(value);
    size_t count = object ? json_object_size(value) : json_array_size(value);
    if (count == 0) {
        append_scalar(out, value);
        return;
    }
    int inner = depth < 0 ? depth : depth + 1;
    void *member = json_object_iter((json_t *)value);
    for (size_t i = 0; i < count; i++) {
        hr_buf_puts(out, i ? "," : object ? "{" : "[");
        break_line(out, inner);
        if (object) {
            json_t *key = json_string(json_object_iter_key(member));
            append_scalar(out, key);
            json_decref(key);
            hr_buf_puts(out, depth < 0 ? ":" : ": ");
            append_value(out, json_object_iter_value(member), inner);
            member = json_object_iter_next((json_t *)value, member);
        } else {
            append_value(out, json_array_get(value, i), inner);
        }
    }
    break_line(out, depth);
    hr_buf_putc(out, object ? '}' : ']');
}

void hr_json_append(hr_buf *out, const json_t *value) {
    append_value(out, value, -1);
}

bool hr_json_save(const char *path, const json_t *value, hr_error *err) {
    hr_buf text = {0};
    append_value(&text, value, 0);
    hr_buf_putc(&text, '\n');
    bool ok = hr_buf_check(&text, err) && hr_file_write(path, text.data, text.size, err);
    hr_buf_free(&text);
    return ok;
}

json_t *hr_json_text(const char *text, size_t size) {
    hr_buf repaired = {0};
    hr_utf8_append_repaired(&repaired, text, size);
    json_t *string = repaired.failed ? NULL : json_stringn(hr_buf_text(&repaired), repaired.size);
    hr_buf_free(&repaired);
    return string;
}

json_t *hr_json_number(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *hr_json_float(float value) {
    char text[32];
    int digits = 6;
    do
        snprintf(text, sizeof text, "%.*g", digits, value);
    while (strtof(text, NULL) != value && ++digits <= 9);
    return hr_json_number(strtod(text, NULL));
}

const char *hr_json_string_at(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

void hr_json_set_float(json_t *object, const char *key, double value) {
    json_object_set_new(object, key, hr_json_float((float)value));
}

json_t *hr_json_integers(const int32_t *values, size_t count) {
    json_t *array = json_array();
    for (size_t i = 0; array && i < count; i++) {
        if (json_array_append_new(array, json_integer(values[i])) != 0) {
            json_decref(array);
            return NULL;
        }
    }
    return array;
}

json_t *hr_json_floats(const float *values, size_t count) {
    json_t *array = json_array();
    for (size_t i = 0; array && i < count; i++) {
        if (json_array_append_new(array, hr_json_float(values[i])) != 0) {
            json_decref(array);
            return NULL;
        }
    }
    return array;
}
