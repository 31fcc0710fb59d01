// The streamable HTTP transport: each message is posted, and the reply is JSON or a stream.
#include "base/clock.h"
#include "env/mcp/link.h"
#include "env/mcp/sse.h"
#include "net/requests.h"

#include <math.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/queue.h>

// Beyond the calls: for the server's own stream, cancellations and answers to its requests.
enum { SPARE_CONNECTIONS = 8, INVALID_REQUEST = -32600 };

static const size_t message_limit = (size_t)HR_MCP_MESSAGE_MIB << 20;
static const size_t most_unfinished_bytes = (size_t)256 << 20;
// A stream that ends by itself within this time leaves a connection that can be used again.
static const double linger_s = 1;
static const double unticketed_patience_s = 3, shortest_resume_s = 0.1;

typedef struct exchange {
    TAILQ_ENTRY(exchange) entry;
    hr_request *request; // NULL while its stream waits to be resumed
    int64_t ticket;
    unsigned session; // its number, or 0 for none
    bool opens, resumed;
    bool dense;   // a reply was too large to be parsed
    bool awaited; // by tend, when the link is stopping
    double drop_at, resume_at;
    hr_sse events;
} exchange;

typedef struct {
    hr_mcp_link link;
    hr_requests *requests;
    TAILQ_HEAD(, exchange) exchanges;
    hr_buf url, session_id;
    unsigned session;
    bool stopping;
    exchange *listening; // to the stream on which the server speaks unasked
    bool should_listen;
} http;

// A value that is not plain ASCII travels as the protocol's base64 form.
static void add_name_header(hr_buf *lines, const char *name) {
    size_t size = strlen(name), plain = 0;
    while (name[plain] > ' ' && name[plain] < 0x7f && name[plain] != '=')
        plain++;
    if (plain == size) {
        hr_buf_printf(lines, "Mcp-Name: %s%c", name, '\0');
        return;
    }
    hr_buf_puts(lines, "Mcp-Name: =?base64?");
    char *encoded = hr_buf_extend(lines, (size + 2) / 3 * 4);
    if (encoded)
        EVP_EncodeBlock((unsigned char *)encoded, (const unsigned char *)name, (int)size);
    hr_buf_printf(lines, "?=%c", '\0');
}

static hr_request *start_request(http *self, const char *verb, const json_t *message,
                                 const char *last_event) {
    hr_buf lines = {0}, body = {0};
    hr_buf_printf(&lines, "Accept: application/json, text/event-stream%c", '\0');
    hr_buf_append(&lines, hr_buf_text(&self->link.spec->headers), self->link.spec->headers.size);
    if (self->session_id.size)
        hr_buf_printf(&lines, "Mcp-Session-Id: %s%c", self->session_id.data, '\0');
    if (self->link.version)
        hr_buf_printf(&lines, "MCP-Protocol-Version: %s%c", self->link.version, '\0');
    if (last_event)
        hr_buf_printf(&lines, "Last-Event-ID: %s%c", last_event, '\0');
    const char *method = hr_json_string_at(message, "method");
    // The session puts the server's own spelling here, never the model's.
    const char *name = hr_json_string_at(json_object_get(message, "params"), "name");
    if (self->link.stateless && method)
        hr_buf_printf(&lines, "Mcp-Method: %s%c", method, '\0');
    if (self->link.stateless && name)
        add_name_header(&lines, name);
    if (message) {
        hr_buf_printf(&lines, "Content-Type: application/json%c", '\0');
        hr_json_append(&body, message);
    }
    hr_request *request = hr_request_start(self->requests, verb, hr_buf_text(&self->url), &lines,
                                           message ? &body : NULL);
    hr_buf_free(&lines);
    hr_buf_free(&body);
    return request;
}

static exchange *begin(http *self, const char *verb, const json_t *message, int64_t ticket) {
    exchange *each = malloc(sizeof *each);
    hr_request *request = each ? start_request(self, verb, message, NULL) : NULL;
    if (!request) {
        free(each);
        return NULL;
    }
    *each = (exchange){.request = request,
                       .ticket = ticket,
                       .session = self->session_id.size ? self->session : 0,
                       .opens = !self->link.version,
                       .awaited = !ticket,
                       .drop_at = ticket ? INFINITY : hr_now() + unticketed_patience_s,
                       .events.limit = message_limit};
    TAILQ_INSERT_TAIL(&self->exchanges, each, entry);
    return each;
}

static void drop(http *self, exchange *each) {
    if (each == self->listening)
        self->listening = NULL;
    TAILQ_REMOVE(&self->exchanges, each, entry);
    hr_request_free(each->request);
    hr_sse_clear(&each->events);
    free(each);
}

static void listen_to_server(http *self) {
    self->should_listen = false;
    self->listening = begin(self, "GET", NULL, 0);
    if (self->listening) {
        self->listening->drop_at = INFINITY;
        self->listening->awaited = false;
    }
}

static void post(hr_mcp_link *link, const json_t *message, int64_t ticket) {
    http *self = (http *)link;
    const char *method = hr_json_string_at(message, "method");
    if (self->should_listen && self->session_id.size && method && strncmp(method, "tools/", 6) == 0)
        listen_to_server(self);
    if (!begin(self, "POST", message, ticket))
        link->listener.fate(link->listener.context, ticket, HR_MCP_DEFERRED, 0,
                            "cannot be reached for lack of memory");
}

static void forget(hr_mcp_link *link, int64_t ticket) {
    exchange *each;
    TAILQ_FOREACH(each, &((http *)link)->exchanges, entry) {
        if (each->ticket != ticket)
            continue;
        each->ticket = 0;
        each->opens = false;
        each->drop_at = each->request && each->request->sent ? hr_now() + linger_s : 0;
    }
}

static void report(http *self, const exchange *each, hr_mcp_fate fate, const char *why) {
    double pause = each->request ? hr_request_retry_after(each->request) : 0;
    // Whatever went wrong with the resumed stream, the request has been seen.
    if (each->resumed && fate >= HR_MCP_DEFERRED)
        fate = HR_MCP_LOST;
    self->link.listener.fate(self->link.listener.context, each->ticket, fate, pause, why);
}

static bool has_lost_session(const exchange *each) {
    const hr_request *request = each->request;
    // Many servers say it with 400 instead of the protocol's 404.
    return each->session &&
           (request->status == 404 ||
            (request->status == 400 && strcasestr(hr_buf_text(&request->body), "session id")));
}

// Such an error often lacks the request's id.
static bool pass_on_error(http *self, const exchange *each) {
    const hr_buf *body = &each->request->body;
    json_t *parsed = NULL, *reply = NULL;
    hr_error ignored;
    if (each->request->status == 413)
        parsed = json_pack("{s{si ss}}", "error", "code", INVALID_REQUEST, "message",
                           "the request is too large");
    else if (body->size > 1 << 16 ||
             !hr_json_parse(hr_buf_text(body), body->size, &parsed, &ignored))
        return false;
    if (json_object_get(json_object_get(parsed, "error"), "code"))
        reply = json_pack("{sI sO}", "id", (json_int_t)each->ticket, "error",
                          json_object_get(parsed, "error"));
    if (reply)
        self->link.listener.message(self->link.listener.context, reply);
    json_decref(parsed);
    json_decref(reply);
    return reply != NULL;
}

static const char *advice(long status) {
    if (status == 401 || status == 403)
        return "; check its `headers`";
    if (status == 404 || status == 405)
        return "; it must speak streamable HTTP, most often at the path /mcp (not /sse)";
    return status / 100 == 3 ? "; give the address that it redirects to" : "";
}

// The body is not shown, as it may repeat a secret.
static void report_status(http *self, const exchange *each) {
    long status = each->request->status;
    char why[160];
    snprintf(why, sizeof why, "answered with HTTP status %ld%s", status, advice(status));
    const char *moved =
        status == 307 || status == 308 ? hr_request_local_redirect(each->request) : NULL;
    if (moved) {
        hr_buf_truncate(&self->url, 0);
        hr_buf_puts(&self->url, moved);
    }
    if (moved || status == 408 || status == 429 || status == 503) {
        report(self, each, HR_MCP_DEFERRED, why);
    } else if (has_lost_session(each)) {
        report(self, each, HR_MCP_EXPIRED, "has forgotten the session");
    } else if (status == 401 || status == 403 || each->resumed || !pass_on_error(self, each)) {
        report(self, each, status >= 500 ? HR_MCP_LOST : HR_MCP_REFUSED, why);
    }
}

static bool is_stream(hr_request *request) {
    return request->status == 200 &&
           strncasecmp(hr_request_header(request, "Content-Type"), "text/event-stream", 17) == 0;
}

typedef struct {
    http *self;
    exchange *each;
} arrival;

static void receive(void *context, const char *text, size_t size) {
    const arrival *at = context;
    if (hr_mcp_link_receive(&at->self->link, text, size) == HR_MCP_GOT_TOO_MUCH)
        at->each->dense = true;
}

static void conclude(http *self, exchange *each) {
    hr_request *request = each->request;
    char why[400];
    snprintf(why, sizeof why, "%s: %.360s", request->sent ? "broke off" : "cannot be reached",
             request->problem ? request->problem->message : "");
    if (request->status >= 300) {
        report_status(self, each);
    } else if (request->overflowed || each->events.overflowed) {
        report(self, each, HR_MCP_OVERSIZED, "sent too large a reply");
    } else if (request->problem) {
        hr_mcp_fate unsent =
            request->problem->status == HR_BAD_INPUT ? HR_MCP_REFUSED : HR_MCP_DEFERRED;
        report(self, each, request->sent ? HR_MCP_LOST : unsent, why);
    } else {
        if (request->body.size)
            receive(&(arrival){self, each}, request->body.data, request->body.size);
        if (each->dense)
            report(self, each, HR_MCP_DENSE, "sent too large a reply");
        else
            report(self, each, HR_MCP_DELIVERED, "sent no JSON-RPC reply");
    }
}

static bool resume(http *self, exchange *each) {
    if (hr_now() < each->resume_at)
        return true;
    each->resumed = true;
    if (each->session == self->session)
        each->request = start_request(self, "GET", NULL, each->events.last_id);
    if (!each->request)
        report(self, each, HR_MCP_LOST, "broke off");
    return each->request != NULL;
}

// False once the exchange is over.
static bool advance(http *self, exchange *each) {
    hr_request *request = each->request;
    if (!request)
        return each->ticket && resume(self, each);
    if (each->opens && request->status == 200) {
        each->opens = false;
        hr_buf_truncate(&self->session_id, 0);
        hr_buf_puts(&self->session_id, hr_request_header(request, "Mcp-Session-Id"));
    }
    if (request->body.size && is_stream(request)) {
        hr_sse_feed(&each->events, request->body.data, request->body.size, receive,
                    &(arrival){self, each});
        hr_buf_free(&request->body);
    }
    bool oversized = request->overflowed || each->events.overflowed || each->dense;
    if (!request->finished && !oversized)
        return hr_now() < each->drop_at;
    if (each == self->listening)
        self->should_listen = is_stream(request);
    if (!each->ticket)
        return false;
    if (oversized || !each->session || !each->events.last_id[0] || !is_stream(request)) {
        conclude(self, each);
        return false;
    }
    // A server that numbers its events may close the stream, and send the rest when asked.
    hr_request_free(request);
    hr_sse_clear(&each->events);
    each->request = NULL;
    each->resume_at = hr_now() + fmax(each->events.retry_s, shortest_resume_s);
    return true;
}

static bool tend(hr_mcp_link *link) {
    http *self = (http *)link;
    size_t held = 0;
    bool awaiting = false;
    for (exchange *each = TAILQ_FIRST(&self->exchanges), *next; each; each = next) {
        bool goes_on = advance(self, each);
        size_t size = each->events.line.size + each->events.data.size +
                      (each->request ? each->request->body.size : 0);
        if (goes_on && held + size > most_unfinished_bytes) {
            report(self, each, HR_MCP_LOST, "sends too many large replies at once");
            goes_on = false;
        }
        next = TAILQ_NEXT(each, entry);
        awaiting |= goes_on && each->awaited;
        if (goes_on)
            held += size;
        else
            drop(self, each);
    }
    return self->stopping && awaiting;
}

static bool start(hr_mcp_link *link, hr_error *err) {
    http *self = (http *)link;
    self->session++;
    self->stopping = false;
    self->should_listen = true;
    return hr_buf_check(&self->url, err);
}

static void stop(hr_mcp_link *link) {
    http *self = (http *)link;
    if (self->listening)
        self->listening->drop_at = 0;
    self->listening = NULL;
    if (self->session_id.size)
        begin(self, "DELETE", NULL, 0);
    hr_buf_free(&self->session_id);
    self->stopping = true;
}

static void free_http(hr_mcp_link *link) {
    http *self = (http *)link;
    for (exchange *each = TAILQ_FIRST(&self->exchanges), *next; each; each = next) {
        next = TAILQ_NEXT(each, entry);
        drop(self, each);
    }
    hr_requests_close(self->requests);
    hr_buf_free(&self->url);
    hr_buf_free(&self->session_id);
    free(self);
}

bool hr_mcp_http_open(hr_mcp_link **out, const hr_mcp_spec *spec, uv_loop_t *loop,
                      hr_mcp_listener listener, hr_error *err) {
    http *self = calloc(1, sizeof *self);
    if (!self)
        return hr_no_memory(err);
    self->link = (hr_mcp_link){.spec = spec,
                               .listener = listener,
                               .start = start,
                               .send = post,
                               .forget = forget,
                               .stop = stop,
                               .tend = tend,
                               .free = free_http};
    TAILQ_INIT(&self->exchanges);
    hr_buf_puts(&self->url, spec->url.data);
    *out = &self->link;
    return hr_requests_open(&self->requests, loop, spec->max_calls + SPARE_CONNECTIONS,
                            message_limit, err);
}
