// The text of one JSON row.
#ifndef HR_BASE_ROWS_JSON_ROW_H
#define HR_BASE_ROWS_JSON_ROW_H

#include "base/json.h"

#define HR_EXPECTED_LINES "expected JSON Lines, with one whole {...} object on each line"

// The text must be an object. `own_line` says that the format gives each row one line.
// The caller owns *row.
bool hr_json_row_parse(const char *text, size_t size, bool own_line, json_t **row, hr_error *err);
// Gives the same verdict many times faster, as it builds nothing.
bool hr_json_row_check(const char *text, size_t size, bool own_line, hr_error *err);

#endif
