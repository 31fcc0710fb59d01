// What environments with tools share: reading the model's calls, and answering them.
#ifndef HR_ENV_TOOLS_H
#define HR_ENV_TOOLS_H

#include "base/json.h"

// Of an item of a message's "tool_calls", or of a tool's schema. "" if it has none.
const char *hr_tool_name(const json_t *call);
const json_t *hr_tool_arguments(const json_t *call);

// These return a new message with the role "tool", or NULL without memory.

// `call` may be NULL. The text may be any bytes.
json_t *hr_tool_result(const json_t *call, const char *text, size_t size);
// Its text is "Error: " and the rest.
json_t *hr_tool_error(const json_t *call, const char *format, ...) HR_PRINTF(2);
// Lists the names in `tools`, an array of schemas.
json_t *hr_tool_unknown(const json_t *call, const json_t *tools);
// For a message of which hr_message_has_broken_call holds.
json_t *hr_tool_malformed(void);

// Replaces a "content" of more than `most` bytes by its start and a mark that says how much is
// missing, within `most` bytes in all. False without memory.
bool hr_tool_cut_content(json_t *message, size_t most);

#endif
