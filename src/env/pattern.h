// A user's regular expression, run on a model's text with a bound on the work.
#ifndef HR_ENV_PATTERN_H
#define HR_ENV_PATTERN_H

#include "base/buf.h"

// Someone else's bytes.
typedef struct {
    const char *data;
    size_t size;
} hr_span;

// Safe from any thread.
typedef struct hr_pattern hr_pattern;

// PCRE2's syntax, which has Python's. ^ and $ match at each line.
bool hr_pattern_compile(hr_pattern **out, hr_span source, hr_error *err);
// Accepts NULL.
void hr_pattern_free(hr_pattern *pattern);

typedef enum { HR_PATTERN_ABSENT, HR_PATTERN_FOUND, HR_PATTERN_TOO_COSTLY } hr_pattern_outcome;

// Of the last match, the first group that took part, or else the whole match. An empty match
// counts only if there is no other. The text must be valid UTF-8.
hr_pattern_outcome hr_pattern_last(const hr_pattern *pattern, hr_span text, hr_span *found);

#endif
