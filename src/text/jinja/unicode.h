// UTF-8 text as Python's str sees it: by code point.
#ifndef HR_TEXT_JINJA_UNICODE_H
#define HR_TEXT_JINJA_UNICODE_H

#include "text/jinja/job.h"

#include <string.h>

#define J_NOT_FOUND SIZE_MAX

static inline j_text hr_j_between(j_text text, size_t from, size_t to) {
    return (j_text){text.data + from, to - from};
}

static inline j_text hr_j_after(j_text text, size_t from) {
    return hr_j_between(text, from, text.size);
}

static inline bool hr_j_starts(j_text text, j_text prefix) {
    return prefix.size <= text.size && memcmp(text.data, prefix.data, prefix.size) == 0;
}

static inline bool hr_j_ends(j_text text, j_text suffix) {
    return suffix.size <= text.size &&
           hr_j_starts(hr_j_after(text, text.size - suffix.size), suffix);
}

static inline bool hr_j_same(j_text a, j_text b) {
    return a.size == b.size && hr_j_starts(a, b);
}

static inline bool hr_j_is(j_text text, const char *word) {
    return hr_j_same(text, (j_text){word, strlen(word)});
}

// The byte at `at`, or NUL past the end.
static inline char hr_j_byte(j_text text, size_t at) {
    return at < text.size ? text.data[at] : '\0';
}

static inline bool hr_j_one_of(int32_t c, const char *ascii) {
    return c > 0 && c < 0x80 && strchr(ascii, c);
}

// Each moves *at over one code point and returns it.
int32_t hr_j_forward(j_text text, size_t *at);
int32_t hr_j_backward(j_text text, size_t *at);
void hr_j_write_point(j_job *job, int32_t point);

size_t hr_j_count_points(j_job *job, j_text text);
// Where code point `index` starts, or the size if there are fewer.
size_t hr_j_offset(j_job *job, j_text text, size_t index);
// Byte offsets, or J_NOT_FOUND.
size_t hr_j_find(j_job *job, j_text text, j_text part);
size_t hr_j_find_last(j_job *job, j_text text, j_text part);

bool hr_j_is_space(int32_t point);
bool hr_j_is_printable(int32_t point);
bool hr_j_is_lower(int32_t point);
bool hr_j_is_upper(int32_t point);
bool hr_j_is_letter(int32_t point);
bool hr_j_is_digit(int32_t point);

enum { J_LEFT = 1, J_RIGHT = 2, J_BOTH = 3 };
// Strips white space if `points` is NULL.
j_text hr_j_strip(j_job *job, j_text text, const j_text *points, int sides);

// J_TITLE is str.title, and J_TITLE_WORDS the filter, which starts words after fewer marks.
typedef enum { J_LOWER, J_UPPER, J_CAPITALIZE, J_TITLE, J_TITLE_WORDS } j_case;
j_text hr_j_change_case(j_job *job, j_text text, j_case wanted);

#endif
