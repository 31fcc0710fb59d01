// Lists in a table: every CSV cell is text, so a column of lists holds them as JSON.
#ifndef HR_BASE_ROWS_CELL_H
#define HR_BASE_ROWS_CELL_H

#include "base/json.h"

// For a column that is never text (messages, input_ids, tools). Text there is replaced by the JSON
// value that it holds, or removed if it is blank. Any other value, or none, is left alone.
bool hr_cell_decode(json_t *row, const char *column, hr_error *err);
// For a column that is text or a conversation (prompt, chosen). Only text that holds a JSON list of
// objects with a "role" is replaced. Such a list as Python prints it is refused.
bool hr_cell_decode_messages(json_t *row, const char *column, hr_error *err);

#endif
