#include "base/rows/cell.h"

#include <string.h>

#define SPACES " \t\r\n"

static bool is_python_messages(const char *text) {
    return strncmp(text, "[{'role': ", 10) == 0 || strncmp(text, "[{'content': ", 13) == 0;
}

static bool refuse(const char *column, const char *problem, hr_error *err) {
    return hr_reject(err, "`%s` is %s; write the column with json.dumps, or save as JSON Lines",
                     column, problem);
}

bool hr_cell_decode(json_t *row, const char *column, hr_error *err) {
    const json_t *cell = json_object_get(row, column);
    const char *text = json_string_value(cell);
    if (!text)
        return true;
    if (strspn(text, SPACES) == json_string_length(cell)) {
        json_object_del(row, column);
        return true;
    }
    json_t *value;
    if (!hr_json_parse(text, json_string_length(cell), &value, err))
        return refuse(column, err->message, err);
    return json_object_set_new(row, column, value) == 0 || hr_no_memory(err);
}

bool hr_cell_decode_messages(json_t *row, const char *column, hr_error *err) {
    const json_t *cell = json_object_get(row, column);
    const char *text = json_string_value(cell);
    if (!text || text[strspn(text, SPACES)] != '[')
        return true;
    if (is_python_messages(text))
        return refuse(column, "a list of messages as Python prints it, which is not JSON", err);
    json_t *value;
    hr_error plain_text;
    if (hr_json_parse(text, json_string_length(cell), &value, &plain_text) &&
        json_object_get(json_array_get(value, 0), "role"))
        return json_object_set_new(row, column, value) == 0 || hr_no_memory(err);
    json_decref(value);
    return true;
}
