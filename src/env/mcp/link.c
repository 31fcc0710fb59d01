#include "env/mcp/link.h"

#include "base/utf8.h"

// Parsed, a text of many small values takes dozens of times its size.
static const size_t most_parsed_bytes = (size_t)256 << 20;

static bool pass_on(hr_mcp_link *link, const json_t *message) {
    if (!json_object_get(message, "jsonrpc"))
        return false;
    link->listener.message(link->listener.context, message);
    return true;
}

bool hr_mcp_link_receive(hr_mcp_link *link, const char *text, size_t size) {
    hr_buf repaired = {0};
    hr_utf8_append_repaired(&repaired, text, size);
    json_t *value = NULL;
    hr_error ignored;
    bool parsed = !repaired.failed && hr_json_measure(text, size).bytes <= most_parsed_bytes &&
                  hr_json_parse(hr_buf_text(&repaired), repaired.size, &value, &ignored);
    hr_buf_free(&repaired);
    if (!parsed)
        return false;
    bool any = pass_on(link, value);
    for (size_t i = 0; i < json_array_size(value); i++)
        any |= pass_on(link, json_array_get(value, i));
    json_decref(value);
    return any;
}
