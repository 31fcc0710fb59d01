// One MCP server: a queue of calls, their deadlines, and a session that is renewed when it breaks.
// A call is sent again only if the server cannot have run it.
#ifndef HR_ENV_MCP_SERVER_H
#define HR_ENV_MCP_SERVER_H

#include "env/mcp/link.h"

#include <sys/queue.h>

typedef struct hr_mcp_server hr_mcp_server;

// The caller's, which starts from {0} and must not move while it has a `server`.
typedef struct hr_mcp_call {
    hr_mcp_server *server; // NULL once it is over. Then one of the next two is set
    json_t *reply;         // JSON-RPC's; the caller takes it over
    char failure[600];     // names the server
    bool timed_out;

    TAILQ_ENTRY(hr_mcp_call) entry;
    const char *tool;
    json_t *arguments;
    int64_t ticket; // 0 while it waits to be sent
    unsigned session;
    double deadline;
} hr_mcp_call;

// The spec and the loop outlive the server. It connects as it is tended.
bool hr_mcp_server_open(hr_mcp_server **out, const hr_mcp_spec *spec, uv_loop_t *loop,
                        double timeout, hr_error *err);
// It must have no calls. Tend it until that gives false, and then free it.
void hr_mcp_server_stop(hr_mcp_server *self);
void hr_mcp_server_free(hr_mcp_server *self);
// Call it after each turn of the loop. True means that the next should come within moments.
bool hr_mcp_server_tend(hr_mcp_server *self);

// As the server listed them, or NULL until it has.
const json_t *hr_mcp_server_tools(const hr_mcp_server *self);
// False once there is no hope for it.
bool hr_mcp_server_check(const hr_mcp_server *self, hr_error *err);
bool hr_mcp_server_has_calls(const hr_mcp_server *self);
// Appends what is known of its trouble, if it is in any.
void hr_mcp_server_explain(const hr_mcp_server *self, hr_error *err);

// `tool` must outlive the call, which takes over the arguments.
void hr_mcp_call_start(hr_mcp_call *call, hr_mcp_server *self, const char *tool, json_t *arguments);
// Cancels it unless it is over, and frees what it holds.
void hr_mcp_call_clear(hr_mcp_call *call);

#endif
