#include "env/tools.h"

#include "base/utf8.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const json_t *function_of(const json_t *call) {
    const json_t *function = json_object_get(call, "function");
    return function ? function : call;
}

const char *hr_tool_name(const json_t *call) {
    const char *name = hr_json_string_at(function_of(call), "name");
    return name ? name : "";
}

const json_t *hr_tool_arguments(const json_t *call) {
    return json_object_get(function_of(call), "arguments");
}

json_t *hr_tool_result(const json_t *call, const char *text, size_t size) {
    return json_pack("{ss sO* sO* so}", "role", "tool", "name",
                     json_object_get(function_of(call), "name"), "tool_call_id",
                     json_object_get(call, "id"), "content", hr_json_text(text, size));
}

json_t *hr_tool_error(const json_t *call, const char *format, ...) {
    char text[2048] = "Error: ";
    size_t start = strlen(text);
    va_list args;
    va_start(args, format);
    vsnprintf(text + start, sizeof text - start, format, args);
    va_end(args);
    return hr_tool_result(call, text, strlen(text));
}

json_t *hr_tool_unknown(const json_t *call, const json_t *tools) {
    hr_buf names = {0};
    for (size_t i = 0; i < json_array_size(tools); i++)
        hr_buf_printf(&names, "%s%s", i ? ", " : "", hr_tool_name(json_array_get(tools, i)));
    json_t *message = hr_tool_error(call, "there is no tool named %.100s. The tools are: %s.",
                                    hr_tool_name(call), names.size ? names.data : "none");
    hr_buf_free(&names);
    return message;
}

json_t *hr_tool_malformed(void) {
    return hr_tool_error(NULL, "the tool call is malformed. It must be one JSON object with "
                               "\"name\" and \"arguments\".");
}

bool hr_tool_cut_content(json_t *message, size_t most) {
    enum { MARK_ROOM = 48 };
    const json_t *content = json_object_get(message, "content");
    size_t size = json_string_length(content);
    if (size <= most)
        return true;
    const char *text = json_string_value(content);
    size_t kept = hr_utf8_valid_prefix(text, most > MARK_ROOM ? most - MARK_ROOM : 0);
    hr_buf cut = {0};
    hr_buf_append(&cut, text, kept);
    hr_buf_printf(&cut, "\n[output cut: %zu more bytes]", size - kept);
    bool ok = !cut.failed &&
              json_object_set_new(message, "content", json_stringn(cut.data, cut.size)) == 0;
    hr_buf_free(&cut);
    return ok;
}
