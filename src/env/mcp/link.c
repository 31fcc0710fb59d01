#include "env/mcp/link.h"

#include "base/bounded.h"
#include "base/utf8.h"

#include <stdlib.h>
#include <string.h>

enum { HEAD_SIZE = 48 };

static bool pass_on(hr_mcp_link *link, const json_t *message) {
    if (!json_object_get(message, "jsonrpc"))
        return false;
    link->listener.message(link->listener.context, message);
    return true;
}

hr_mcp_receipt hr_mcp_link_receive(hr_mcp_link *link, const char *text, size_t size) {
    hr_error ignored;
    if (!hr_json_check_bounded(text, size, HR_MAX_PARSED_REPLY_MIB, &ignored))
        return HR_MCP_GOT_TOO_MUCH;
    hr_buf repaired = {0};
    hr_utf8_append_repaired(&repaired, text, size);
    json_t *value = NULL;
    bool parsed =
        !repaired.failed && hr_json_parse(hr_buf_text(&repaired), repaired.size, &value, &ignored);
    hr_buf_free(&repaired);
    if (!parsed)
        return HR_MCP_GOT_NOTHING;
    bool any = pass_on(link, value);
    for (size_t i = 0; i < json_array_size(value); i++)
        any |= pass_on(link, json_array_get(value, i));
    json_decref(value);
    return any ? HR_MCP_GOT_MESSAGE : HR_MCP_GOT_NOTHING;
}

int64_t hr_mcp_leading_id(const char *text) {
    const char *key = memmem(text, strnlen(text, HEAD_SIZE), "\"id\":", 5);
    return key && !memchr(text + 1, '{', (size_t)(key - text)) ? strtoll(key + 5, NULL, 10) : 0;
}
