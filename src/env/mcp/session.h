// The protocol on one link: the handshake, the list of tools, and the server's own requests.
#ifndef HR_ENV_MCP_SESSION_H
#define HR_ENV_MCP_SESSION_H

#include "env/mcp/link.h"

typedef enum {
    HR_MCP_CLOSED,
    HR_MCP_INITIALIZING,
    HR_MCP_CONFIRMING,
    HR_MCP_DISCOVERING,
    HR_MCP_LISTING,
    HR_MCP_OPEN,
    HR_MCP_PROBING, // open, but it may hang: any reply shows that it does not
} hr_mcp_phase;

// Start from {0}, with a link.
typedef struct {
    hr_mcp_link *link;
    hr_mcp_phase phase;
    int64_t tickets; // the latest that was given out
    int64_t awaited; // the ticket on which the phase waits, or 0
    json_t *tools;   // as the server lists them. Only the first session asks
    bool listed;
    int pages;
} hr_mcp_session;

bool hr_mcp_session_begin(hr_mcp_session *session, hr_error *err);
void hr_mcp_session_end(hr_mcp_session *session);
// Takes the reply to the awaited request, or NULL when the awaited notification was delivered.
// The error goes on from the server's name.
bool hr_mcp_session_advance(hr_mcp_session *session, const json_t *reply, hr_error *err);
void hr_mcp_session_probe(hr_mcp_session *session);

// Sets *ticket first, as the fate may come at once.
void hr_mcp_session_call(hr_mcp_session *session, const char *tool, const json_t *arguments,
                         int64_t *ticket);
void hr_mcp_session_cancel(hr_mcp_session *session, int64_t ticket);
void hr_mcp_session_forget(hr_mcp_session *session, int64_t ticket);
// For a message that has a `method`.
void hr_mcp_session_serve(hr_mcp_session *session, const json_t *message);

#endif
