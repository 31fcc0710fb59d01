// Data as JSON Lines: an object on each line. Errors start with "FILE:LINE: ".
#ifndef HR_BASE_ROWS_H
#define HR_BASE_ROWS_H

#include "base/json.h"

#include <stdio.h>

// A file read by row number. Only an index is kept in memory. Safe from any thread once open.
typedef struct hr_rows hr_rows;

// Checks every row. A file without rows is refused.
bool hr_rows_open(hr_rows **out, const char *path, hr_error *err);
void hr_rows_close(hr_rows *rows);
size_t hr_rows_count(const hr_rows *rows);
// `index` counts from 0. The caller owns *row. Fails if the row was changed since the open.
bool hr_rows_get(const hr_rows *rows, size_t index, json_t **row, hr_error *err);
// The line that holds the row, for messages.
size_t hr_rows_line(const hr_rows *rows, size_t index);

// Reads a stream in order, on one thread. Start from {.file = stdin, .name = "standard input"}.
typedef struct {
    FILE *file;
    const char *name;
    size_t line; // of the last row
    hr_buf text; // likewise, without its line end
    uint64_t start, consumed;
    bool after_return;
} hr_row_reader;

// The caller owns *row, which is NULL at the end. Never waits for more than the row's own line.
bool hr_row_reader_next(hr_row_reader *reader, json_t **row, hr_error *err);
// Leaves the file open.
void hr_row_reader_free(hr_row_reader *reader);

#endif
