// A transport, which carries JSON-RPC messages to one MCP server and back.
#ifndef HR_ENV_MCP_LINK_H
#define HR_ENV_MCP_LINK_H

#include "env/child.h"
#include "env/mcp/spec.h"

enum { HR_MCP_MESSAGE_MIB = HR_CHILD_LINE_MIB };

// What became of a message.
typedef enum {
    HR_MCP_DELIVERED, // any reply to it has been passed on
    HR_MCP_OVERSIZED, // the reply passed the limit
    HR_MCP_DENSE,     // it would have, once parsed
    HR_MCP_LOST,      // the server may have acted on it
    // The server has not acted on it:
    HR_MCP_DEFERRED, // it is down or full
    HR_MCP_REFUSED,  // and is not likely to
    HR_MCP_EXPIRED,  // it has forgotten the session
} hr_mcp_fate;

// `why` goes on from the server's name, as in "exited with status 1".
typedef struct {
    void *context;
    void (*message)(void *context, const json_t *message);
    // May be called from within `send`. `pause` is the seconds that the server asked for, or 0.
    void (*fate)(void *context, int64_t ticket, hr_mcp_fate fate, double pause, const char *why);
    // Every open request is lost.
    void (*ended)(void *context, const char *why);
} hr_mcp_listener;

typedef struct hr_mcp_link hr_mcp_link;

struct hr_mcp_link {
    const hr_mcp_spec *spec;
    hr_mcp_listener listener;
    // The session sets these.
    const char *version; // NULL until it is agreed
    bool stateless;      // that version has no handshake

    bool (*start)(hr_mcp_link *link, hr_error *err);
    // A request's ticket is its id. A message with the ticket 0 has no fate.
    void (*send)(hr_mcp_link *link, const json_t *message, int64_t ticket);
    // Optional. The request was answered or is no longer wanted.
    void (*forget)(hr_mcp_link *link, int64_t ticket);
    // Ends the process or the session, if there is one.
    void (*stop)(hr_mcp_link *link);
    // Call it after each turn of the loop. True while it is stopping: then the loop should not
    // sleep long, and the link can be neither started nor freed.
    bool (*tend)(hr_mcp_link *link);
    // Optional. Appends what the link knows of a failure.
    void (*explain)(hr_mcp_link *link, hr_error *err);
    void (*free)(hr_mcp_link *link);
};

// The spec and the loop outlive the link.
bool hr_mcp_pipes_open(hr_mcp_link **out, const hr_mcp_spec *spec, uv_loop_t *loop,
                       hr_mcp_listener listener, hr_error *err);
bool hr_mcp_http_open(hr_mcp_link **out, const hr_mcp_spec *spec, uv_loop_t *loop,
                      hr_mcp_listener listener, hr_error *err);

typedef enum { HR_MCP_GOT_NOTHING, HR_MCP_GOT_MESSAGE, HR_MCP_GOT_TOO_MUCH } hr_mcp_receipt;

// Passes on the message, or the batch of them, in the text.
hr_mcp_receipt hr_mcp_link_receive(hr_mcp_link *link, const char *text, size_t size);
// Of a message that is too large to be parsed; 0 unless it is at the start, as most servers put it.
int64_t hr_mcp_leading_id(const char *text);

#endif
