// The `columns` key, which maps the names that a task expects to those that a file has.
#ifndef HR_BASE_ROWS_COLUMNS_H
#define HR_BASE_ROWS_COLUMNS_H

#include "base/rows.h"

// Checks `wanted`, which may be NULL, against the first rows. With `may_have_ours`, a file that
// already has the expected name needs no other. *chosen gets the entries that apply, or NULL; the
// caller owns it, even after a failure.
bool hr_columns_choose(json_t **chosen, const json_t *wanted, const hr_rows *rows,
                       bool may_have_ours, hr_error *err);
// Renames all at once, so two columns can swap. On failure the row is freed.
bool hr_columns_rename(const json_t *chosen, json_t **row, hr_error *err);
// An object whose keys are the columns, as renamed, of a sample of rows from all over the file.
// The caller owns *names, even after a failure.
bool hr_columns_survey(json_t **names, const json_t *chosen, const hr_rows *rows, hr_error *err);

#endif
