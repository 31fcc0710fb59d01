// What environments that read rows of data share: naming a row's columns, and telling a bad row
// from a config that no row can satisfy.
#ifndef HR_ENV_ROW_H
#define HR_ENV_ROW_H

#include "env/env.h"

// Appends the row's columns to the message, or that the config has no `data`. Always false.
bool hr_row_explain(const json_t *row, hr_error *err);

// Start from {0}.
typedef struct {
    bool some_row_worked; // set by the environment
    int failed_groups;
    int64_t last_group;
} hr_row_faults;

// The reply to a reset whose row cannot be used. It fails that episode, but ends the run if there
// is no data, or if the first rows all fail.
json_t *hr_row_fault(hr_row_faults *faults, const hr_env_start *start, const hr_error *why);

#endif
