#include "env/mcp/session.h"

#include <string.h>

enum { METHOD_NOT_FOUND = -32601, UNSUPPORTED_VERSION = -32022, MOST_PAGES = 1000 };

// The newest, which is offered, comes first.
static const char *const handshake_versions[] = {"2025-11-25", "2025-06-18", "2025-03-26",
                                                 "2024-11-05"};
// Used only with a server that refuses the handshake, since older ones may not survive a probe.
static const char stateless_version[] = "2026-07-28";

static json_t *client_info(void) {
    return json_pack("{ss ss}", "name", "headrace", "version", HR_VERSION);
}

// Takes over the message.
static void transmit(hr_mcp_session *session, json_t *message, int64_t ticket) {
    hr_mcp_link *link = session->link;
    if (message)
        link->send(link, message, ticket);
    else
        link->listener.fate(link->listener.context, ticket, HR_MCP_DEFERRED, 0,
                            "cannot be reached for lack of memory");
    json_decref(message);
}

// Takes over the parameters.
static void request(hr_mcp_session *session, const char *method, json_t *params, int64_t *ticket) {
    if (session->link->stateless)
        json_object_set_new(params, "_meta",
                            json_pack("{ss s{} so}", "io.modelcontextprotocol/protocolVersion",
                                      stateless_version,
                                      "io.modelcontextprotocol/clientCapabilities",
                                      "io.modelcontextprotocol/clientInfo", client_info()));
    *ticket = ++session->tickets;
    transmit(session,
             json_pack("{ss sI ss so}", "jsonrpc", "2.0", "id", (json_int_t)*ticket, "method",
                       method, "params", params),
             *ticket);
}

static void ask(hr_mcp_session *session, hr_mcp_phase phase, const char *method, json_t *params) {
    session->phase = phase;
    request(session, method, params, &session->awaited);
}

void hr_mcp_session_forget(hr_mcp_session *session, int64_t ticket) {
    if (ticket && session->link->forget)
        session->link->forget(session->link, ticket);
}

static void await_nothing(hr_mcp_session *session) {
    hr_mcp_session_forget(session, session->awaited);
    session->awaited = 0;
}

bool hr_mcp_session_begin(hr_mcp_session *session, hr_error *err) {
    session->link->version = NULL;
    session->link->stateless = false;
    if (!session->link->start(session->link, err))
        return hr_fail_in(err, "cannot be started");
    ask(session, HR_MCP_INITIALIZING, "initialize",
        json_pack("{ss s{} so}", "protocolVersion", handshake_versions[0], "capabilities",
                  "clientInfo", client_info()));
    return true;
}

void hr_mcp_session_end(hr_mcp_session *session) {
    await_nothing(session);
    session->phase = HR_MCP_CLOSED;
    session->link->stop(session->link);
}

static bool refuse_versions(const json_t *theirs, hr_error *err) {
    hr_buf shown = {0};
    hr_json_append(&shown, theirs ? theirs : json_null());
    hr_error_set(err, HR_BAD_INPUT, "speaks the protocol version %.100s, and Headrace %s to %s",
                 hr_buf_text(&shown), handshake_versions[HR_COUNT(handshake_versions) - 1],
                 stateless_version);
    hr_buf_free(&shown);
    return false;
}

static bool confirm(hr_mcp_session *session, const json_t *result, hr_error *err) {
    const char *version = hr_json_string_at(result, "protocolVersion");
    for (size_t i = 0; version && i < HR_COUNT(handshake_versions); i++)
        if (strcmp(version, handshake_versions[i]) == 0)
            session->link->version = handshake_versions[i];
    if (!session->link->version)
        return refuse_versions(json_object_get(result, "protocolVersion"), err);
    session->phase = HR_MCP_CONFIRMING;
    session->awaited = ++session->tickets;
    transmit(session, json_pack("{ss ss}", "jsonrpc", "2.0", "method", "notifications/initialized"),
             session->awaited);
    return true;
}

static bool list_tools(hr_mcp_session *session, hr_error *err) {
    if (session->listed) {
        session->phase = HR_MCP_OPEN;
        return true;
    }
    json_decref(session->tools);
    session->tools = json_array();
    session->pages = 0;
    if (!session->tools)
        return hr_no_memory(err);
    ask(session, HR_MCP_LISTING, "tools/list", json_object());
    return true;
}

static bool take_page(hr_mcp_session *session, const json_t *result, hr_error *err) {
    if (json_array_extend(session->tools, json_object_get(result, "tools")) != 0)
        return hr_reject(err, "answered tools/list without a list of tools");
    if (++session->pages > MOST_PAGES)
        return hr_reject(err, "lists its tools on more than %d pages", MOST_PAGES);
    json_t *cursor = json_object_get(result, "nextCursor");
    session->listed = json_string_length(cursor) == 0;
    if (session->listed)
        session->phase = HR_MCP_OPEN;
    else
        ask(session, HR_MCP_LISTING, "tools/list", json_pack("{sO}", "cursor", cursor));
    return true;
}

static bool take_error(hr_mcp_session *session, const json_t *error, hr_error *err) {
    json_int_t code = json_integer_value(json_object_get(error, "code"));
    const char *text = hr_json_string_at(error, "message");
    if (session->phase == HR_MCP_INITIALIZING &&
        (code == UNSUPPORTED_VERSION || code == METHOD_NOT_FOUND)) {
        session->link->version = stateless_version;
        session->link->stateless = true;
        ask(session, HR_MCP_DISCOVERING, "server/discover", json_object());
        return true;
    }
    if (code == UNSUPPORTED_VERSION)
        return refuse_versions(json_object_get(json_object_get(error, "data"), "supported"), err);
    return hr_reject(err, "refused %s: %.300s",
                     session->phase == HR_MCP_LISTING ? "to list its tools" : "the handshake",
                     text ? text : "it gave no reason");
}

bool hr_mcp_session_advance(hr_mcp_session *session, const json_t *reply, hr_error *err) {
    const json_t *result = json_object_get(reply, "result"),
                 *error = json_object_get(reply, "error");
    await_nothing(session);
    if (session->phase == HR_MCP_PROBING) {
        session->phase = HR_MCP_OPEN;
        return true;
    }
    if (json_is_object(error))
        return take_error(session, error, err);
    if (session->phase == HR_MCP_INITIALIZING)
        return confirm(session, result, err);
    if (session->phase == HR_MCP_LISTING)
        return take_page(session, result, err);
    return list_tools(session, err);
}

void hr_mcp_session_probe(hr_mcp_session *session) {
    ask(session, HR_MCP_PROBING, session->link->stateless ? "server/discover" : "ping",
        json_object());
}

void hr_mcp_session_call(hr_mcp_session *session, const char *tool, const json_t *arguments,
                         int64_t *ticket) {
    request(session, "tools/call", json_pack("{ss sO}", "name", tool, "arguments", arguments),
            ticket);
}

void hr_mcp_session_cancel(hr_mcp_session *session, int64_t ticket) {
    // Stateless HTTP cancels by closing the stream, which forgetting the request does.
    if (session->link->stateless && session->link->forget)
        return;
    transmit(session,
             json_pack("{ss ss s{sI}}", "jsonrpc", "2.0", "method", "notifications/cancelled",
                       "params", "requestId", (json_int_t)ticket),
             0);
}

// Headrace declares no capability, so a ping is all that it has to serve.
void hr_mcp_session_serve(hr_mcp_session *session, const json_t *message) {
    json_t *id = json_object_get(message, "id");
    const char *method = hr_json_string_at(message, "method");
    if (!id || !method)
        return;
    transmit(session,
             strcmp(method, "ping") == 0
                 ? json_pack("{ss sO s{}}", "jsonrpc", "2.0", "id", id, "result")
                 : json_pack("{ss sO s{si ss}}", "jsonrpc", "2.0", "id", id, "error", "code",
                             METHOD_NOT_FOUND, "message", "Headrace offers no such method"),
             0);
}
