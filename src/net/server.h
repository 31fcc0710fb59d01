// An HTTP server on libmicrohttpd, with no thread of its own: one thread uses it, and handlers run
// inside hr_server_poll. So a loop can serve between two steps of its work, without locks.
#ifndef HR_NET_SERVER_H
#define HR_NET_SERVER_H

#include "base/buf.h"
#include "net/listener.h"

typedef struct hr_server hr_server;
// A request and its reply. It is the handler's until the reply is complete or `lost` is called.
typedef struct hr_exchange hr_exchange;

typedef struct {
    int connections; // further clients wait to be accepted
    size_t body_bytes;
    double timeout;  // seconds for a client to send a head, to send a body, or to read on
    bool single_use; // a connection ends with its first reply
    bool frugal;     // far less is kept for clients that read slowly, and for parsing
    const char *content_policy; // for browsers, with every reply; may be NULL
} hr_server_limits;

typedef struct {
    void *context;
    // The head has come. A reply now refuses the request, whose body is then not kept.
    void (*screen)(void *context, hr_exchange *exchange);
    // Must reply with the status: 413 for a body over the limit, 429 when too many are coming in.
    void (*refuse)(void *context, hr_exchange *exchange, int status);
    // Must complete the reply or hold the exchange. The body is the exchange's.
    void (*answer)(void *context, hr_exchange *exchange, const hr_buf *body);
    // The client of a held exchange has left, or stopped reading.
    void (*lost)(void *context, void *owner);
} hr_server_handlers;

// Takes the listener's socket.
bool hr_server_open(hr_server **out, hr_listener *listener, hr_server_limits limits,
                    hr_server_handlers handlers, hr_error *err);
// Sends what can be sent at once, and loses the exchanges that are still held.
void hr_server_close(hr_server *server);
// Waits up to `max_wait` seconds for something to do, and does all that needs no waiting.
void hr_server_poll(hr_server *server, double max_wait);
// For a caller that waits elsewhere: readable when hr_server_poll has work that a client brought.
int hr_server_descriptor(const hr_server *server);
// Whether further clients have to wait.
bool hr_server_is_full(const hr_server *server);
// The most that its connections hold between them.
size_t hr_server_bytes(hr_server_limits limits);

const char *hr_exchange_method(const hr_exchange *exchange);
const char *hr_exchange_path(const hr_exchange *exchange);
// NULL if the request has none.
const char *hr_exchange_header(const hr_exchange *exchange, const char *name);
// Likewise, from the query.
const char *hr_exchange_argument(const hr_exchange *exchange, const char *name);

// Keeps the exchange open after `answer` returns. `owner` is not NULL.
void hr_exchange_hold(hr_exchange *exchange, void *owner);
// Moves it to the caller. Until then it counts among the bodies that are coming in.
hr_buf hr_exchange_take_body(hr_exchange *exchange);
// Both empty the buffer. One that has failed ends the connection.
void hr_exchange_reply(hr_exchange *exchange, int status, const char *content_type, hr_buf *body);
// Adds to a reply of server-sent events, with status 200.
void hr_exchange_stream(hr_exchange *exchange, hr_buf *events, bool last);

#endif
