// The stdio transport: the server is a child process, and a message is a line.
#include "env/chatter.h"
#include "env/mcp/link.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    hr_mcp_link link;
    uv_loop_t *loop;
    hr_child *child;
    hr_chatter chatter;
    hr_chatter_tail tail;
} pipes;

static void report_too_large(const hr_mcp_link *link, const char *message, hr_mcp_fate fate) {
    link->listener.fate(link->listener.context, hr_mcp_leading_id(message), fate, 0,
                        "sent too large a reply");
}

// False if the text is no message.
static bool receive(hr_mcp_link *link, const char *text, size_t size) {
    hr_mcp_receipt receipt = hr_mcp_link_receive(link, text, size);
    if (receipt == HR_MCP_GOT_TOO_MUCH)
        report_too_large(link, text, HR_MCP_DENSE);
    return receipt == HR_MCP_GOT_MESSAGE;
}

static void on_output(void *context, const char *line, size_t size, bool cut) {
    pipes *self = context;
    if (!cut && receive(&self->link, line, size))
        return;
    hr_chatter_stray(&self->chatter, line, size);
    // A print without a newline ends up in front of the next message.
    const char *message = cut ? NULL : strstr(line + 1, "{\"jsonrpc\"");
    if (message)
        receive(&self->link, message, size - (size_t)(message - line));
    if (cut)
        report_too_large(&self->link, line, HR_MCP_OVERSIZED);
}

static void on_error_output(void *context, const char *line, size_t size) {
    pipes *self = context;
    hr_chatter_error(&self->chatter, &self->tail, line, size);
}

static void on_ended(void *context, const char *how) {
    pipes *self = context;
    self->link.listener.ended(self->link.listener.context, how);
}

static bool start(hr_mcp_link *link, hr_error *err) {
    pipes *self = (pipes *)link;
    self->tail.size = 0;
    hr_child_listener listener = {self, on_output, on_error_output, on_ended};
    return hr_child_start(&self->child, self->loop, &link->spec->command, listener, err);
}

static void send_line(hr_mcp_link *link, const json_t *message, int64_t ticket) {
    pipes *self = (pipes *)link;
    hr_buf line = {0};
    hr_json_append(&line, message);
    hr_buf_putc(&line, '\n');
    bool sent =
        self->child && hr_child_is_running(self->child) && hr_child_send(self->child, &line);
    hr_buf_free(&line);
    if (!sent)
        link->listener.fate(link->listener.context, ticket, HR_MCP_DEFERRED, 0, "has exited");
    else if (!json_object_get(message, "id"))
        link->listener.fate(link->listener.context, ticket, HR_MCP_DELIVERED, 0, "");
}

static void stop(hr_mcp_link *link) {
    pipes *self = (pipes *)link;
    if (self->child)
        hr_child_stop(self->child);
}

static bool tend(hr_mcp_link *link) {
    pipes *self = (pipes *)link;
    if (self->child && !hr_child_tend(self->child))
        self->child = NULL;
    return self->child && hr_child_is_ending(self->child);
}

static void explain(hr_mcp_link *link, hr_error *err) {
    hr_chatter_explain(&((pipes *)link)->tail, err);
}

static void free_pipes(hr_mcp_link *link) {
    hr_chatter_flush(&((pipes *)link)->chatter);
    free(link);
}

bool hr_mcp_pipes_open(hr_mcp_link **out, const hr_mcp_spec *spec, uv_loop_t *loop,
                       hr_mcp_listener listener, hr_error *err) {
    pipes *self = calloc(1, sizeof *self);
    if (!self)
        return hr_no_memory(err);
    self->link = (hr_mcp_link){.spec = spec,
                               .listener = listener,
                               .start = start,
                               .send = send_line,
                               .stop = stop,
                               .tend = tend,
                               .explain = explain,
                               .free = free_pipes};
    self->loop = loop;
    hr_chatter_init(&self->chatter);
    *out = &self->link;
    return true;
}
