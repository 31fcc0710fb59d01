// The servers that env.mcp names.
#ifndef HR_ENV_MCP_SPEC_H
#define HR_ENV_MCP_SPEC_H

#include "base/json.h"
#include "env/command.h"

// Owns its members. `url`, `headers` and the command's variables may hold secrets.
typedef struct {
    char name[160];     // for messages
    hr_buf url;         // empty for a command
    hr_buf headers;     // lines, each ended by a NUL
    hr_command command; // unless there is a URL
    json_t *tools;      // the names to offer, or NULL for all
    int max_calls;
} hr_mcp_spec;

typedef struct {
    hr_mcp_spec *items;
    size_t count;
} hr_mcp_specs;

// Free the list even after a failure.
bool hr_mcp_specs_read(hr_mcp_specs *specs, const json_t *value, const char *folder, hr_error *err);
void hr_mcp_specs_free(hr_mcp_specs *specs);

#endif
