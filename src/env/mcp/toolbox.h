// All the servers of env.mcp on one loop, and the tools that they offer together.
#ifndef HR_ENV_MCP_TOOLBOX_H
#define HR_ENV_MCP_TOOLBOX_H

#include "env/env.h"
#include "env/mcp/server.h"

typedef struct hr_mcp_toolbox hr_mcp_toolbox;

typedef struct {
    const char *name;
    hr_mcp_server *server;
    const char *server_name;
} hr_mcp_tool;

// Waits until every server has listed its tools. If *out was set, close it even after a failure.
bool hr_mcp_toolbox_open(hr_mcp_toolbox **out, const hr_env_config *config, hr_error *err);
// Accepts NULL. Every call must have been cleared.
void hr_mcp_toolbox_close(hr_mcp_toolbox *self);

json_t *hr_mcp_toolbox_schemas(const hr_mcp_toolbox *self);
// NULL if no server offers it.
const hr_mcp_tool *hr_mcp_toolbox_find(const hr_mcp_toolbox *self, const char *name);
bool hr_mcp_toolbox_has_calls(const hr_mcp_toolbox *self);
// Takes in what has arrived, waiting at most `seconds`. False when a server is beyond hope.
bool hr_mcp_toolbox_wait(hr_mcp_toolbox *self, double seconds, hr_error *err);
void hr_mcp_toolbox_explain(const hr_mcp_toolbox *self, hr_error *err);

#endif
