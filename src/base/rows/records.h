// Cuts a file's text into records, each the text of one row, in any format.
#ifndef HR_BASE_ROWS_RECORDS_H
#define HR_BASE_ROWS_RECORDS_H

#include "base/rows/layout.h"

// Start from {.layout = layout, .text = ...}. Between two records its only state is the place of
// `text`, so it can go on from any place that an earlier reader passed. It must not move.
typedef struct {
    const hr_row_layout *layout;
    hr_text_stream text;
    hr_table_reader table;
    hr_buf joined;
    size_t line;        // on which the last record starts, or which an error is about
    bool quote_trouble; // the last error in a table may come from reading quotes as such
} hr_record_reader;

// The record's data is NULL at the end, and valid until the next call. Blank rows are passed over.
// In a table without column names yet, the first record is the header.
bool hr_records_next(hr_record_reader *reader, hr_text_span *record, hr_error *err);
// Forgets a record that failed, and takes note of a changed layout.
void hr_records_reset(hr_record_reader *reader);
void hr_records_free(hr_record_reader *reader);

// A record that passes will parse.
bool hr_record_check(const hr_row_layout *layout, hr_text_span record, hr_error *err);
// The caller owns *row.
bool hr_record_parse(const hr_row_layout *layout, hr_text_span record, json_t **row, hr_error *err);

#endif
