// The life of one request: receiving it, holding it, and sending its reply.
#include "base/clock.h"
#include "net/server_state.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// A client that is cut off while it sends may never see the reply, so a refused body is read to
// its end, unless it is longer than this.
enum { DRAINED_BYTES = 32 << 20 };

const char *hr_exchange_method(const hr_exchange *exchange) {
    return exchange->method;
}

const char *hr_exchange_path(const hr_exchange *exchange) {
    return exchange->path;
}

const char *hr_exchange_header(const hr_exchange *exchange, const char *name) {
    return MHD_lookup_connection_value(exchange->connection, MHD_HEADER_KIND, name);
}

const char *hr_exchange_argument(const hr_exchange *exchange, const char *name) {
    return MHD_lookup_connection_value(exchange->connection, MHD_GET_ARGUMENT_KIND, name);
}

static void await_client(hr_exchange *exchange) {
    exchange->deadline = hr_now() + exchange->server->limits.timeout;
}

static void suspend(hr_exchange *exchange) {
    if (!exchange->suspended)
        MHD_suspend_connection(exchange->connection);
    exchange->suspended = true;
    exchange->deadline = INFINITY;
}

static void resume(hr_exchange *exchange) {
    if (!exchange->suspended)
        return;
    MHD_resume_connection(exchange->connection);
    exchange->suspended = false;
    exchange->server->resumed = true;
    await_client(exchange);
}

hr_buf hr_exchange_take_body(hr_exchange *exchange) {
    hr_buf body = exchange->body;
    exchange->server->body_bytes -= body.size;
    exchange->body = (hr_buf){0};
    return body;
}

static void free_body(hr_exchange *exchange) {
    hr_buf body = hr_exchange_take_body(exchange);
    hr_buf_free(&body);
}

void hr_exchange_reset(hr_exchange *exchange) {
    const hr_server_handlers *handlers = &exchange->server->handlers;
    if (exchange->owner)
        handlers->lost(handlers->context, exchange->owner);
    free_body(exchange);
    hr_buf_free(&exchange->output);
    *exchange = (hr_exchange){.server = exchange->server,
                              .connection = exchange->connection,
                              .fd = exchange->fd,
                              .dropped = exchange->dropped};
    await_client(exchange);
}

void hr_exchange_drop(hr_exchange *exchange) {
    // Without this the system would go on holding what the client has not read.
    if (exchange->status)
        setsockopt(exchange->fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                   sizeof(struct linger));
    shutdown(exchange->fd, SHUT_RDWR);
    resume(exchange);
    exchange->dropped = true;
    hr_exchange_reset(exchange);
}

void hr_exchange_hold(hr_exchange *exchange, void *owner) {
    exchange->owner = owner;
}

void hr_exchange_reply(hr_exchange *exchange, int status, const char *content_type, hr_buf *body) {
    exchange->status = status;
    exchange->content_type = content_type;
    exchange->output = *body;
    *body = (hr_buf){0};
    exchange->complete = true;
    exchange->owner = NULL;
    resume(exchange);
}

void hr_exchange_stream(hr_exchange *exchange, hr_buf *events, bool last) {
    exchange->status = MHD_HTTP_OK;
    exchange->content_type = "text/event-stream";
    exchange->streamed = true;
    exchange->complete = last;
    exchange->owner = last ? NULL : exchange->owner;
    hr_buf_append(&exchange->output, hr_buf_text(events), events->size);
    exchange->output.failed |= events->failed;
    hr_buf_free(events);
    resume(exchange);
}

// Once half is sent, the rest moves to a buffer of its own size.
static void forget_sent(hr_exchange *exchange) {
    hr_buf *output = &exchange->output, rest = {0};
    if (exchange->sent < output->size / 2)
        return;
    if (exchange->sent < output->size)
        hr_buf_append(&rest, output->data + exchange->sent, output->size - exchange->sent);
    hr_buf_free(output);
    *output = rest;
    exchange->sent = 0;
}

static ssize_t give_output(void *context, uint64_t position, char *block, size_t room) {
    (void)position;
    hr_exchange *exchange = context;
    size_t left = exchange->output.size - exchange->sent, size = left < room ? left : room;
    if (exchange->dropped || exchange->output.failed)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    if (left == 0 && exchange->complete)
        return MHD_CONTENT_READER_END_OF_STREAM;
    if (left == 0) {
        suspend(exchange);
        return 0;
    }
    memcpy(block, exchange->output.data + exchange->sent, size);
    exchange->sent += size;
    forget_sent(exchange);
    await_client(exchange);
    return (ssize_t)size;
}

static enum MHD_Result start_reply(hr_exchange *exchange) {
    struct MHD_Response *response = MHD_create_response_from_callback(
        exchange->streamed ? MHD_SIZE_UNKNOWN : exchange->output.size, HR_SEND_BLOCK, give_output,
        exchange, NULL);
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, exchange->content_type);
    MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    if (exchange->server->limits.content_policy)
        MHD_add_response_header(response, "Content-Security-Policy",
                                exchange->server->limits.content_policy);
    if (exchange->server->limits.single_use)
        MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
    if (exchange->status == MHD_HTTP_TOO_MANY_REQUESTS)
        MHD_add_response_header(response, MHD_HTTP_HEADER_RETRY_AFTER, "1");
    if (exchange->status == MHD_HTTP_UNAUTHORIZED)
        MHD_add_response_header(response, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
    enum MHD_Result result =
        MHD_queue_response(exchange->connection, (unsigned)exchange->status, response);
    MHD_destroy_response(response);
    await_client(exchange);
    return result;
}

static enum MHD_Result take_head(hr_exchange *exchange) {
    const hr_server *server = exchange->server;
    const char *declared = hr_exchange_header(exchange, MHD_HTTP_HEADER_CONTENT_LENGTH);
    unsigned long long size = declared ? strtoull(declared, NULL, 10) : 0;
    await_client(exchange);
    server->handlers.screen(server->handlers.context, exchange);
    if (!exchange->status && size > server->limits.body_bytes)
        server->handlers.refuse(server->handlers.context, exchange, MHD_HTTP_CONTENT_TOO_LARGE);
    bool at_once = size > DRAINED_BYTES || hr_exchange_header(exchange, MHD_HTTP_HEADER_EXPECT);
    return exchange->status && at_once ? start_reply(exchange) : MHD_YES;
}

static void take_upload(hr_exchange *exchange, const char *bytes, size_t size) {
    hr_server *server = exchange->server;
    size_t limit = server->limits.body_bytes, before = exchange->body.size;
    if (exchange->status)
        return;
    if (before + size <= limit && server->body_bytes + size <= HR_BODIES_AT_ONCE * limit) {
        hr_buf_append(&exchange->body, bytes, size);
        server->body_bytes += exchange->body.size - before;
        if (!exchange->body.failed)
            return;
    }
    free_body(exchange);
    server->handlers.refuse(server->handlers.context, exchange,
                            before + size > limit ? MHD_HTTP_CONTENT_TOO_LARGE
                                                  : MHD_HTTP_TOO_MANY_REQUESTS);
}

enum MHD_Result hr_exchange_advance(void *server, struct MHD_Connection *connection,
                                    const char *path, const char *method, const char *version,
                                    const char *upload, size_t *upload_size, void **state) {
    (void)version;
    const hr_server_handlers *handlers = &((hr_server *)server)->handlers;
    hr_exchange *exchange = *state =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (!exchange || exchange->dropped)
        return MHD_NO;
    if (!exchange->method) {
        exchange->method = method;
        exchange->path = path;
        return take_head(exchange);
    }
    if (*upload_size > 0) {
        take_upload(exchange, upload, *upload_size);
        *upload_size = 0;
        return MHD_YES;
    }
    if (!exchange->status && !exchange->owner)
        handlers->answer(handlers->context, exchange, &exchange->body);
    if (exchange->status) {
        free_body(exchange);
        return start_reply(exchange);
    }
    suspend(exchange);
    return MHD_YES;
}
