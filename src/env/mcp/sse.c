#include "env/mcp/sse.h"

#include <stdlib.h>
#include <string.h>

// The line's value if it has that field; otherwise NULL.
static const char *field(const char *line, const char *name) {
    size_t length = strlen(name);
    if (strncmp(line, name, length) != 0 || (line[length] && line[length] != ':'))
        return NULL;
    const char *value = line + length + (line[length] == ':');
    return value + (*value == ' ');
}

static void end_event(hr_sse *sse, hr_sse_receiver *receive, void *context) {
    memcpy(sse->last_id, sse->next_id, sizeof sse->last_id);
    if (sse->data.size > 1 && !sse->foreign) {
        hr_buf_truncate(&sse->data, sse->data.size - 1);
        receive(context, sse->data.data, sse->data.size);
    }
    hr_buf_free(&sse->data);
    sse->foreign = false;
}

static void read_field(hr_sse *sse) {
    const char *line = sse->line.data, *data = field(line, "data"), *type = field(line, "event"),
               *id = field(line, "id"), *retry = field(line, "retry");
    if (data) {
        hr_buf_append(&sse->data, data, sse->line.size - (size_t)(data - line));
        hr_buf_putc(&sse->data, '\n');
    } else if (type) {
        sse->foreign = *type && strcmp(type, "message") != 0;
    } else if (id && strlen(id) < sizeof sse->next_id) {
        memcpy(sse->next_id, id, strlen(id) + 1);
    } else if (retry && *retry && !retry[strspn(retry, "0123456789")]) {
        sse->retry_s = strtod(retry, NULL) / 1000;
    }
    hr_buf_free(&sse->line);
}

void hr_sse_feed(hr_sse *sse, const char *bytes, size_t size, hr_sse_receiver *receive,
                 void *context) {
    for (size_t at = 0, end; at < size && !sse->overflowed; at = end + 1) {
        end = at;
        while (end < size && bytes[end] != '\n' && bytes[end] != '\r')
            end++;
        bool second_half = sse->after_return && bytes[at] == '\n';
        sse->after_return = end < size && bytes[end] == '\r';
        hr_buf_append(&sse->line, bytes + at, end - at);
        sse->overflowed =
            sse->line.size + sse->data.size > sse->limit || sse->line.failed || sse->data.failed;
        if (end == size || second_half || sse->overflowed)
            continue;
        if (sse->line.size)
            read_field(sse);
        else
            end_event(sse, receive, context);
    }
}

void hr_sse_clear(hr_sse *sse) {
    hr_buf_free(&sse->line);
    hr_buf_free(&sse->data);
    memcpy(sse->next_id, sse->last_id, sizeof sse->next_id);
    sse->after_return = sse->foreign = false;
}
