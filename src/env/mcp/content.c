#include "env/mcp/content.h"

#include "env/tools.h"

#include <string.h>

static const char *text_at(const json_t *object, const char *key) {
    const char *text = hr_json_string_at(object, key);
    return text ? text : "";
}

json_t *hr_mcp_tool_schema(const json_t *tool) {
    const json_t *input = json_object_get(tool, "inputSchema");
    json_t *parameters =
        json_is_object(input) ? json_deep_copy(input) : json_pack("{ss}", "type", "object");
    // Chat templates loop over them without looking.
    if (!json_object_get(parameters, "properties"))
        json_object_set_new(parameters, "properties", json_object());
    return json_pack("{ss s{ss ss so}}", "type", "function", "function", "name",
                     text_at(tool, "name"), "description", text_at(tool, "description"),
                     "parameters", parameters);
}

// True if the block is text. Anything else is only named.
static bool append_block(hr_buf *out, const json_t *block) {
    const json_t *resource = json_object_get(block, "resource");
    const json_t *body = resource ? resource : block, *text = json_object_get(body, "text");
    if (json_is_string(text)) {
        hr_buf_append(out, json_string_value(text), json_string_length(text));
        return true;
    }
    const char *uri = text_at(body, "uri"), *detail = *uri ? uri : text_at(body, "mimeType");
    hr_buf_printf(out, "[%.40s%s%.300s]", text_at(block, "type"), *detail ? ": " : "", detail);
    return false;
}

static void append_result(hr_buf *out, const json_t *result) {
    const json_t *blocks = json_object_get(result, "content"),
                 *structured = json_object_get(result, "structuredContent");
    bool has_text = false;
    for (size_t i = 0; i < json_array_size(blocks); i++) {
        hr_buf_puts(out, i ? "\n" : "");
        has_text |= append_block(out, json_array_get(blocks, i));
    }
    // Where there is text, it says the same.
    if (!has_text && structured && !json_is_null(structured)) {
        hr_buf_puts(out, out->size ? "\n" : "");
        hr_json_append(out, structured);
    }
}

json_t *hr_mcp_tool_message(const json_t *call, const json_t *reply) {
    static const char mark[] = "Error: ";
    const json_t *result = json_object_get(reply, "result"),
                 *error = json_object_get(reply, "error");
    if (strcmp(text_at(result, "resultType"), "input_required") == 0)
        return hr_tool_error(call, "the tool asks for input that nobody is here to give.");
    hr_buf text = {0}, marked = {0};
    if (json_is_object(result))
        append_result(&text, result);
    else
        hr_buf_puts(&text, *text_at(error, "message") ? text_at(error, "message") : "no result");
    bool failed = !json_is_object(result) || json_is_true(json_object_get(result, "isError"));
    if (failed && strncmp(hr_buf_text(&text), mark, strlen("Error")) != 0) {
        hr_buf_puts(&marked, mark);
        hr_buf_append(&marked, hr_buf_text(&text), text.size);
    }
    const hr_buf *shown = marked.size ? &marked : &text;
    json_t *message =
        text.failed || marked.failed ? NULL : hr_tool_result(call, hr_buf_text(shown), shown->size);
    hr_buf_free(&text);
    hr_buf_free(&marked);
    return message;
}
