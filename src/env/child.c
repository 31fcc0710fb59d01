#include "env/child.h"

#include "base/clock.h"
#include "env/group.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { READ_SIZE = 64 << 10, ERROR_LINE_LIMIT = 4096 };

static const double GRACE_SECONDS = 1;

typedef enum {
    RUNNING,
    SILENT,     // its output is closed; most often it is about to exit
    STOPPING,   // its input is closed, or will be once the queue is written
    TERMINATED, // it was sent SIGTERM
    ENDED,      // one more turn of the loop reads what it left in the pipes
    REAPING,
} child_phase;

typedef struct {
    uv_pipe_t pipe;
    hr_buf line;
    size_t limit;
    bool dropping; // the rest of a line that passed the limit
} line_stream;

struct hr_child {
    hr_process_group group;
    hr_child_listener listener;
    child_phase phase;
    double phase_began;
    char how[96];
    uv_pipe_t input;
    // We hold the reading end of its input too, so that no write can raise SIGPIPE.
    int input_reader;
    line_stream output, errors;
    int open_handles;
    char chunk[READ_SIZE];
};

typedef struct {
    uv_write_t request;
    hr_buf bytes;
} pending_write;

static void enter(hr_child *child, child_phase phase) {
    child->phase = phase;
    child->phase_began = hr_now();
}

static void emit_line(hr_child *child, line_stream *stream, bool cut) {
    hr_buf *line = &stream->line;
    if (line->size && line->data[line->size - 1] == '\r')
        hr_buf_truncate(line, line->size - 1);
    if (line->size && stream == &child->output)
        child->listener.output(child->listener.context, line->data, line->size, cut);
    else if (line->size)
        child->listener.error_output(child->listener.context, line->data, line->size);
    if (line->failed || line->capacity > READ_SIZE)
        hr_buf_free(line);
    hr_buf_truncate(line, 0);
}

static void split_lines(hr_child *child, line_stream *stream, const char *bytes, size_t size) {
    for (size_t at = 0; at < size;) {
        const char *newline = memchr(bytes + at, '\n', size - at);
        size_t length = newline ? (size_t)(newline - bytes) - at : size - at;
        if (!stream->dropping) {
            size_t room = stream->limit - stream->line.size;
            hr_buf_append(&stream->line, bytes + at, length < room ? length : room);
            stream->dropping = length > room || stream->line.failed;
            if (stream->dropping || newline)
                emit_line(child, stream, stream->dropping);
        }
        if (newline)
            stream->dropping = false;
        at += length + 1;
    }
}

static void lend_chunk(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer) {
    (void)suggested;
    hr_child *child = handle->data;
    *buffer = uv_buf_init(child->chunk, sizeof child->chunk);
}

static void on_read(uv_stream_t *handle, ssize_t size, const uv_buf_t *buffer) {
    hr_child *child = handle->data;
    bool is_output = handle == (uv_stream_t *)&child->output.pipe;
    if (size >= 0) {
        split_lines(child, is_output ? &child->output : &child->errors, buffer->base, (size_t)size);
        return;
    }
    uv_read_stop(handle);
    if (is_output && child->phase == RUNNING)
        enter(child, SILENT);
}

static void on_closed(uv_handle_t *handle) {
    hr_child *child = handle->data;
    if (--child->open_handles > 0)
        return;
    if (child->input_reader >= 0)
        close(child->input_reader);
    hr_buf_free(&child->output.line);
    hr_buf_free(&child->errors.line);
    free(child);
}

static void close_pipe(uv_pipe_t *pipe) {
    if (!uv_is_closing((uv_handle_t *)pipe))
        uv_close((uv_handle_t *)pipe, on_closed);
}

static void discard(hr_child *child) {
    close_pipe(&child->input);
    close_pipe(&child->output.pipe);
    close_pipe(&child->errors.pipe);
}

// Real pipes, as a script cannot open /dev/stdin or /dev/stderr when it is a socket.
static bool connect_pipe(uv_pipe_t *pipe, bool we_read, int *their_end, hr_error *err) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return hr_fail_errno(err, "cannot make a pipe");
    *their_end = ends[we_read];
    int failure = uv_pipe_open(pipe, ends[!we_read]);
    if (failure)
        close(ends[!we_read]);
    else if (we_read)
        failure = uv_read_start((uv_stream_t *)pipe, lend_chunk, on_read);
    return !failure || hr_fail(err, "cannot watch a pipe: %s", uv_strerror(failure));
}

bool hr_child_start(hr_child **out, uv_loop_t *loop, const hr_command *command,
                    hr_child_listener listener, hr_error *err) {
    hr_child *child = calloc(1, sizeof *child);
    if (!child)
        return hr_no_memory(err);
    child->listener = listener;
    child->output.limit = (size_t)HR_CHILD_LINE_MIB << 20;
    child->errors.limit = ERROR_LINE_LIMIT;
    uv_pipe_t *pipes[] = {&child->input, &child->output.pipe, &child->errors.pipe};
    int streams[] = {-1, -1, -1};
    bool ok = true;
    for (int fd = 0; fd < 3; fd++) {
        uv_pipe_init(loop, pipes[fd], 0);
        pipes[fd]->data = child;
        child->open_handles++;
        ok = ok && connect_pipe(pipes[fd], fd != STDIN_FILENO, &streams[fd], err);
    }
    ok = ok && hr_process_group_start(&child->group, command, streams, err);
    child->input_reader = streams[STDIN_FILENO];
    for (int fd = 1; fd < 3; fd++)
        if (streams[fd] >= 0)
            close(streams[fd]);
    if (!ok)
        discard(child);
    *out = ok ? child : NULL;
    return ok;
}

static void on_written(uv_write_t *request, int status) {
    (void)status;
    pending_write *pending = (pending_write *)request;
    hr_buf_free(&pending->bytes);
    free(pending);
}

bool hr_child_send(hr_child *child, hr_buf *bytes) {
    pending_write *pending = bytes->failed ? NULL : malloc(sizeof *pending);
    if (!pending) {
        hr_buf_free(bytes);
        return false;
    }
    pending->bytes = *bytes;
    *bytes = (hr_buf){0};
    uv_buf_t buffer = {.base = pending->bytes.data, .len = pending->bytes.size};
    int failure = uv_write(&pending->request, (uv_stream_t *)&child->input, &buffer, 1, on_written);
    if (failure)
        on_written(&pending->request, failure);
    return true;
}

bool hr_child_is_running(hr_child *child) {
    return child->phase == RUNNING &&
           !hr_process_group_ended(&child->group, child->how, sizeof child->how);
}

bool hr_child_has_partial_line(const hr_child *child) {
    return child->output.line.size > 0 || child->output.dropping;
}

static void close_input_once_written(hr_child *child) {
    if (uv_stream_get_write_queue_size((uv_stream_t *)&child->input) == 0)
        close_pipe(&child->input);
}

void hr_child_stop(hr_child *child) {
    if (child->phase != RUNNING)
        return;
    enter(child, STOPPING);
    close_input_once_written(child);
}

bool hr_child_is_ending(const hr_child *child) {
    return child->phase != RUNNING;
}

static void tend_living(hr_child *child, bool overdue) {
    if (hr_process_group_ended(&child->group, child->how, sizeof child->how)) {
        enter(child, ENDED);
    } else if (child->phase == STOPPING && overdue) {
        hr_process_group_signal(&child->group, SIGTERM);
        enter(child, TERMINATED);
    } else if (child->phase == STOPPING) {
        close_input_once_written(child);
    } else if (child->phase != RUNNING && overdue) {
        snprintf(child->how, sizeof child->how, "%s",
                 child->phase == SILENT ? "closed its standard output" : "was killed");
        enter(child, ENDED);
    }
}

bool hr_child_tend(hr_child *child) {
    if (child->phase < ENDED) {
        tend_living(child, hr_now() - child->phase_began > GRACE_SECONDS);
        return true;
    }
    if (child->phase == ENDED) {
        uv_read_stop((uv_stream_t *)&child->output.pipe);
        uv_read_stop((uv_stream_t *)&child->errors.pipe);
        emit_line(child, &child->output, false);
        emit_line(child, &child->errors, false);
        enter(child, REAPING);
        child->listener.ended(child->listener.context, child->how);
    }
    // A process stuck in the kernel survives SIGKILL, and is not worth hanging for.
    if (!hr_process_group_reap(&child->group) && hr_now() - child->phase_began < 10 * GRACE_SECONDS)
        return true;
    discard(child);
    return false;
}
