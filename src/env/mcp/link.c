#include "env/mcp/link.h"

#include "base/bounded.h"
#include "base/utf8.h"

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
    bool parsed = !repaired.failed &&
                  hr_json_check_bounded(text, size, HR_MAX_PARSED_REPLY_MIB, &ignored) &&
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
