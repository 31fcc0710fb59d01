// The records of CSV and TSV, through libcsv. Every cell is text.
#ifndef HR_BASE_ROWS_TABLE_H
#define HR_BASE_ROWS_TABLE_H

#include "base/json.h"
#include "base/rows/text.h"

#include <csv.h>

typedef struct {
    char delimiter;
    bool padded;   // as in "a, b": the spaces around a cell are not part of it
    bool unquoted; // a quote is a character like any other
    json_t *names; // "" for a column without one
    size_t needed; // cells, up to the last named one
    hr_buf header;
    size_t header_line;
} hr_table;

// Takes its column names from the record.
bool hr_table_set_header(hr_table *table, hr_text_span record, size_t line, hr_error *err);
void hr_table_free(hr_table *table);
// The record must have passed hr_table_check. The caller owns *row.
bool hr_table_parse(const hr_table *table, hr_text_span record, json_t **row, hr_error *err);

// Finds where records end. It must not move.
typedef struct {
    struct csv_parser parser;
    const hr_table *table;
    size_t cells, unnamed; // `unnamed` is the first filled cell without a name, from 1
    bool complete, filled;
    json_t *kept; // if not NULL, gets the cells
} hr_table_reader;

void hr_table_reader_init(hr_table_reader *reader, const hr_table *table);
void hr_table_reader_free(hr_table_reader *reader);
// Adds a line to the record, or starts another if that one is complete.
bool hr_table_feed(hr_table_reader *reader, hr_text_span line, hr_error *err);
// Whether the complete record fits the header.
bool hr_table_check(const hr_table_reader *reader, hr_error *err);

#endif
