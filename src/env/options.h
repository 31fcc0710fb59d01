// The members of env.options, read by a table.
#ifndef HR_ENV_OPTIONS_H
#define HR_ENV_OPTIONS_H

#include "base/json.h"

// Each with the type of its field.
typedef enum {
    HR_OPTION_TEXT,   // const char *, which points into the options
    HR_OPTION_NUMBER, // double
    HR_OPTION_COUNT,  // int64_t
    HR_OPTION_FLAG,   // bool
    HR_OPTION_CHOICE, // int or an enum: the index in `choices`
    HR_OPTION_VALUE,  // const json_t *, of any type
} hr_option_type;

typedef struct {
    const char *name;
    hr_option_type type;
    size_t offset;
    double min, max;            // of a number or a count; included
    const char *const *choices; // ends with NULL
} hr_option;

// Fills in the fields of the options that are given and not null, and leaves the others as they
// are. Refuses a member that the table lacks, and names the `owner`. `options` may be NULL.
bool hr_options_read(const json_t *options, const char *owner, const hr_option *table, size_t count,
                     void *target, hr_error *err);

#endif
