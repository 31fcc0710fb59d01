// JSON through jansson, with its traps handled once.
#ifndef HR_BASE_JSON_H
#define HR_BASE_JSON_H

#include "base/buf.h"

#include <jansson.h>

// Parses any JSON value as Python's json module would: NUL in strings is kept, and an integer
// beyond 64 bits becomes a real. NaN and Infinity, which jansson cannot hold, become null.
// A lone surrogate becomes U+FFFD. A byte order mark is skipped. The caller owns *value.
bool hr_json_parse(const char *text, size_t size, json_t **value, hr_error *err);
// The last whole line of JSON Lines, for the caller to own. NULL if there is none, or it is
// damaged.
json_t *hr_json_last_line(const char *text, size_t size);
// What parsing a text would take, found without allocating.
typedef struct {
    size_t bytes; // roughly, and no fewer
    size_t depth;
} hr_json_cost;

hr_json_cost hr_json_measure(const char *text, size_t size);
// The file must hold an object. Errors name the file.
bool hr_json_load(const char *path, json_t **object, hr_error *err);
// Indented, and written as hr_file_write does.
bool hr_json_save(const char *path, const json_t *value, hr_error *err);

// Appends the value on one line, with reals in their shortest exact form.
void hr_json_append(hr_buf *out, const json_t *value);
// Appends a finite number as Python's repr does: 0.1, 2.0, 1e-05.
void hr_json_append_real(hr_buf *out, double value);
// As jansson writes it with these flags. NULL counts as a failed allocation.
void hr_json_append_dump(hr_buf *out, const json_t *value, size_t flags);

// A string from any bytes: broken UTF-8 is replaced.
json_t *hr_json_text(const char *text, size_t size);
// null for a number that is not finite.
json_t *hr_json_number(double value);
// As hr_json_number, with no more digits than the float has.
json_t *hr_json_float(float value);
// Sets a member to such a float. It is left out if memory ran out.
void hr_json_set_float(json_t *object, const char *key, double value);
json_t *hr_json_integers(const int32_t *values, size_t count);
json_t *hr_json_floats(const float *values, size_t count);
// NULL for a member that is missing or null.
static inline json_t *hr_json_member(const json_t *object, const char *key) {
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

// NULL unless the member is a string.
const char *hr_json_string_at(const json_t *object, const char *key);

#endif
