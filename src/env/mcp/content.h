// MCP's tools and results, as a chat model reads them. Each returns NULL without memory.
#ifndef HR_ENV_MCP_CONTENT_H
#define HR_ENV_MCP_CONTENT_H

#include "base/json.h"

// An item of tools/list, which must have a name, as a function's schema.
json_t *hr_mcp_tool_schema(const json_t *tool);
// The JSON-RPC reply to the model's call, as a message with the role "tool".
json_t *hr_mcp_tool_message(const json_t *call, const json_t *reply);

#endif
