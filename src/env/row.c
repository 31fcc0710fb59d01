#include "env/row.h"

#include "env/builtin.h"

enum { MOST_COLUMN_BYTES = 240, FIRST_ROWS = 8 };

bool hr_row_explain(const json_t *row, hr_error *err) {
    if (!json_is_object(row))
        return hr_reject(err, "%s, as there are no rows; set `data: FILE`", err->message);
    hr_buf names = {0};
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)row, name, value) {
        hr_buf_printf(&names, "%s%s%s", names.size ? ", " : "", name,
                      json_is_null(value) ? " (null)" : "");
    }
    hr_error_set(err, HR_BAD_INPUT, "%s; the row's columns are: %.*s%s", err->message,
                 MOST_COLUMN_BYTES, names.size ? hr_buf_text(&names) : "none",
                 names.size > MOST_COLUMN_BYTES ? "..." : "");
    hr_buf_free(&names);
    return false;
}

json_t *hr_row_fault(hr_row_faults *faults, const hr_env_start *start, const hr_error *why) {
    if (!json_is_object(start->task))
        return hr_builtin_error(why, true);
    if (!faults->some_row_worked && (!faults->failed_groups || faults->last_group != start->group))
        faults->failed_groups++;
    faults->last_group = start->group;
    if (faults->some_row_worked || faults->failed_groups < FIRST_ROWS)
        return hr_builtin_error(why, false);
    hr_error fatal = *why;
    hr_error_prefix(&fatal, "none of the first %d rows fits the config", faults->failed_groups);
    return hr_builtin_error(&fatal, true);
}
