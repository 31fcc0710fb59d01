// What unquoted text means: YAML 1.2's core schema, with 1.1's booleans and digit separators.
#include "base/yaml.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char decimal_digits[] = "0123456789";

static bool is_word_in(const char *text, const char *words) {
    size_t length = strlen(text);
    while (*words) {
        size_t word = strcspn(words, " ");
        if (word == length && memcmp(words, text, length) == 0)
            return true;
        words += word + (words[word] == ' ');
    }
    return false;
}

// Copies a run of digits, dropping the underscores among them. False if there is none.
static bool take_digits(const char **text, const char *digits, hr_buf *out) {
    const char *start = *text;
    for (; **text && (strchr(digits, **text) || (**text == '_' && *text > start)); ++*text)
        if (**text != '_')
            hr_buf_putc(out, **text);
    return *text > start;
}

static bool take_one_of(const char **text, const char *characters, hr_buf *out) {
    if (!**text || !strchr(characters, **text))
        return false;
    hr_buf_putc(out, *(*text)++);
    return true;
}

// Leaves in `out` what strtoll or strtod should read. *base is 0 for a real.
static bool scan_number(const char *text, hr_buf *out, int *base) {
    take_one_of(&text, "+-", out);
    if (text[0] == '0' && (text[1] == 'x' || text[1] == 'o')) {
        *base = text[1] == 'x' ? 16 : 8;
        text += 2;
        return take_digits(&text, *base == 16 ? "0123456789abcdefABCDEF" : "01234567", out) &&
               !*text;
    }
    *base = 10;
    bool valid = take_digits(&text, decimal_digits, out);
    if (take_one_of(&text, ".", out)) {
        *base = 0;
        valid |= take_digits(&text, decimal_digits, out);
    }
    if (valid && take_one_of(&text, "eE", out)) {
        *base = 0;
        take_one_of(&text, "+-", out);
        valid = take_digits(&text, decimal_digits, out);
    }
    return valid && !*text;
}

// NULL for a number that cannot be held.
static json_t *make_number(const char *digits, int base) {
    if (base) {
        errno = 0;
        long long integer = strtoll(digits, NULL, base);
        if (errno != ERANGE)
            return json_integer(integer);
        if (base != 10)
            return NULL;
    }
    double real = strtod(digits, NULL);
    return isfinite(real) ? json_real(real) : NULL;
}

json_t *hr_yaml_scalar(const char *text) {
    if (!*text || is_word_in(text, "~ null Null NULL"))
        return json_null();
    if (is_word_in(text, "true True TRUE yes Yes YES on On ON"))
        return json_true();
    if (is_word_in(text, "false False FALSE no No NO off Off OFF"))
        return json_false();
    hr_buf digits = {0};
    int base;
    json_t *value = NULL;
    if (scan_number(text, &digits, &base) && !digits.failed)
        value = make_number(hr_buf_text(&digits), base);
    if (!value && !digits.failed)
        value = hr_json_text(text, strlen(text));
    hr_buf_free(&digits);
    return value;
}
