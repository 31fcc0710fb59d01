// Jinja for chat templates, rendered as transformers renders them. docs/templates.md has the scope.
// A compiled template never changes, so any number of threads may render it at once.
#ifndef HR_TEXT_JINJA_JINJA_H
#define HR_TEXT_JINJA_JINJA_H

#include "base/json.h"

typedef struct hr_jinja hr_jinja;

// Errors from both calls read "NAME, line 3: ...". Keeps neither `name` nor `source`.
bool hr_jinja_compile(hr_jinja **out, const char *name, const char *source, size_t size,
                      hr_error *err);
// Accepts NULL.
void hr_jinja_free(hr_jinja *jinja);

// Appends to `out`, which is unchanged after a failure. `variables` is a JSON object or NULL, and
// is only read; a missing member is undefined and null is Python's None. strftime_now shows `time`,
// in seconds since 1970, in the local zone. raise_exception fails with HR_BAD_INPUT and its text.
bool hr_jinja_render(const hr_jinja *jinja, const json_t *variables, double time, hr_buf *out,
                     hr_error *err);
// The same, but what is undefined may only be given to `default` or be tested with `is defined`,
// and None may not be printed.
bool hr_jinja_render_strictly(const hr_jinja *jinja, const json_t *variables, double time,
                              hr_buf *out, hr_error *err);

#endif
