// Data files: JSON Lines, JSON arrays, CSV, TSV or plain text, gzipped or not (docs/data.md).
// Every row is a JSON object. Errors start with "FILE:LINE: ".
#ifndef HR_BASE_ROWS_H
#define HR_BASE_ROWS_H

#include "base/json.h"

#include <stdio.h>

// A file read by row number, from 0. Only an index of bounded size is kept in memory.
// Safe from any thread.
typedef struct hr_rows hr_rows;

// Checks every row, unless this process has done so already. A file without rows is refused.
// A row of plain text is a run of whole lines of about `chunk_bytes`, unless that is 0. A longer
// line is cut.
bool hr_rows_open(hr_rows **out, const char *path, size_t chunk_bytes, hr_error *err);
void hr_rows_close(hr_rows *rows);
size_t hr_rows_count(const hr_rows *rows);
// Of every row as the file spells it, and of their order.
uint64_t hr_rows_checksum(const hr_rows *rows);
// CSV or TSV, in which every cell is text.
bool hr_rows_are_table(const hr_rows *rows);
bool hr_rows_are_plain_text(const hr_rows *rows);

// Rows that were read together, and are not yet parsed. Start from {0}.
typedef struct {
    hr_buf text;
    struct hr_row_slot *slots;
    size_t count, capacity;
} hr_row_batch;

// Replaces the batch with the first of the `count` rows, and as many of the next as fit in a few
// megabytes. One sweep reads them, which in a gzipped file costs little more than one row from each
// stretch. Fails if they were changed since the open.
bool hr_rows_fetch(const hr_rows *rows, const size_t *numbers, size_t count, hr_row_batch *batch,
                   hr_error *err);
// The row that numbers[slot] named, and the line on which it starts. The caller owns *row.
bool hr_rows_parse(const hr_rows *rows, const hr_row_batch *batch, size_t slot, json_t **row,
                   size_t *line, hr_error *err);
void hr_row_batch_free(hr_row_batch *batch);

// Reads a stream of JSON Lines in order, on one thread.
// Start from {.file = stdin, .name = "standard input"}.
typedef struct {
    FILE *file;
    const char *name;
    size_t most_bytes; // of a line, or 0
    size_t line;       // of the last row
    hr_buf text;       // likewise, without its line end
    bool after_return;
} hr_row_reader;

// The caller owns *row, which is NULL at the end. Never waits for more than the row's own line.
bool hr_row_reader_next(hr_row_reader *reader, json_t **row, hr_error *err);
// Leaves the file open.
void hr_row_reader_free(hr_row_reader *reader);

#endif
