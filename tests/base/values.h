// JSON values for tests: written out, compared and drawn at random.
#ifndef HR_TESTS_BASE_VALUES_H
#define HR_TESTS_BASE_VALUES_H

#include "base/json.h"
#include "base/random.h"
#include "support/support.h"

#include <math.h>
#include <string.h>

// `expected` is JSON as hr_json_append writes it, with ' in place of ".
#define assert_json(value, expected) check_json(value, expected, __FILE__, __LINE__)

static inline void check_json(const json_t *value, const char *expected, const char *file,
                              int line) {
    hr_buf text = {0};
    hr_json_append(&text, value);
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] == '"')
            text.data[i] = '\'';
    if (strcmp(hr_buf_text(&text), expected) != 0)
        fail_at(file, line, "%s is not %s", hr_buf_text(&text), expected);
    hr_buf_free(&text);
}

// Made of the pieces that YAML and JSON give a meaning to.
static inline void random_text(hr_random *random, hr_buf *out) {
    static const char *const pieces[] = {
        "a", "no", "~",  "null", "1",  "1e-4", "0x1f", "NaN", "<<",       ": ",     " #",
        "-", " ",  "\n", "\t",   "\r", "'",    "\"",   "\\",  "\xc2\x85", "\u2028", "\ufeff",
        "é", "😀",  "/",  "[",    "{",  ",",    "*",    "&",   "!",        "---",    "\\ud800"};
    int64_t count = hr_random_between(random, 0, hr_random_between(random, 0, 30) ? 3 : 120);
    while (count-- > 0)
        hr_buf_puts(out, pieces[hr_random_between(random, 0, HR_COUNT(pieces) - 1)]);
}

static inline json_t *random_value(hr_random *random, int depth) {
    hr_buf text = {0};
    json_t *value;
    int64_t kind = hr_random_between(random, 0, depth ? 8 : 5);
    if (kind == 0) {
        value = json_null();
    } else if (kind == 1) {
        value = json_boolean(hr_random_next(random) & 1);
    } else if (kind == 2) {
        int64_t bits = (int64_t)hr_random_next(random);
        value = json_integer(bits >> hr_random_between(random, 0, 63));
    } else if (kind == 3) {
        double digits = hr_random_next(random) & 1 ? 1 : hr_random_uniform(random) - 0.5;
        value = json_real(digits * pow(10, (double)hr_random_between(random, -30, 30)));
    } else if (kind <= 5) {
        random_text(random, &text);
        if (hr_random_between(random, 0, 9) == 0)
            hr_buf_putc(&text, '\0');
        value = json_stringn(hr_buf_text(&text), text.size);
    } else {
        value = kind == 6 ? json_array() : json_object();
        for (int64_t count = hr_random_between(random, 0, 4); count > 0; count--) {
            json_t *member = random_value(random, depth - 1);
            hr_buf_truncate(&text, 0);
            random_text(random, &text);
            require((kind == 6 ? json_array_append_new(value, member)
                               : json_object_set_new(value, hr_buf_text(&text), member)) == 0);
        }
    }
    hr_buf_free(&text);
    return value;
}

#endif
