// Finds a programming problem in a row of data.
#ifndef HR_ENV_CODE_PROBLEM_H
#define HR_ENV_CODE_PROBLEM_H

#include "base/json.h"

typedef struct {
    const char *tests, *setup, *entry_point; // names of columns; NULL tries the usual ones
    bool show_tests;
} hr_code_columns;

// Appends to `problem` the JSON object that inside/sandbox_judge.py reads, less the code.
// *worded is a copy of the row, whose `prompt` suits a chat model. The caller owns it.
bool hr_code_problem_read(const hr_code_columns *columns, const json_t *row, hr_buf *problem,
                          json_t **worded, hr_error *err);

#endif
