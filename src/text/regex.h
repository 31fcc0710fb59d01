// The regular expressions of tokenizer.json, which are written for Oniguruma, on PCRE2.
#ifndef HR_TEXT_REGEX_H
#define HR_TEXT_REGEX_H

#include "base/buf.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

// Refuses what the two libraries read differently and this one cannot translate.
// A `literal` pattern matches itself. Free *out with pcre2_code_free.
bool hr_regex_compile(pcre2_code **out, const char *pattern, bool literal, hr_error *err);

// One thread's working memory. Start from {0}.
typedef struct {
    pcre2_match_data *match;
    pcre2_match_context *limits;
} hr_regex_scratch;

void hr_regex_scratch_free(hr_regex_scratch *scratch);

// Finds the first match from `from` on, in valid UTF-8. Without one, *start is SIZE_MAX.
bool hr_regex_find(const pcre2_code *regex, const char *text, size_t size, size_t from,
                   hr_regex_scratch *scratch, size_t *start, size_t *end, hr_error *err);

#endif
