#include "task/go/match/engine.h"

#include "base/clock.h"
#include "base/utf8.h"
#include "env/group.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MOST_ANSWER_BYTES = 1 << 20, SHOWN_ERROR_BYTES = 600 };

static const double quitting_s = 1;

struct hr_gtp_program {
    hr_process_group group;
    int socket, errors; // the second is a file that holds its standard error
    double timeout;
    hr_buf received;
};

bool hr_gtp_program_open(hr_gtp_program **out, const char *const *arguments, double timeout,
                         hr_error *err) {
    hr_gtp_program *engine = *out = malloc(sizeof *engine);
    if (!engine)
        return hr_no_memory(err);
    // A socket, unlike a pipe, can be written to without the risk of SIGPIPE.
    int ends[2] = {-1, -1};
    int errors = memfd_create("gtp-errors", MFD_CLOEXEC);
    bool ok = (errors >= 0 && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0) ||
              hr_fail_errno(err, "cannot make a connection to %s", arguments[0]);
    *engine = (hr_gtp_program){.socket = ends[0], .errors = errors, .timeout = timeout};
    hr_command command = {0};
    ok = ok && hr_command_prepare(&command, arguments, NULL, err) &&
         hr_process_group_start(&engine->group, &command, (int[]){ends[1], ends[1], errors}, err);
    hr_command_free(&command);
    if (ends[1] >= 0)
        close(ends[1]);
    return ok;
}

void hr_gtp_program_close(hr_gtp_program *engine) {
    if (!engine)
        return;
    if (engine->group.leader) {
        char how[96];
        send(engine->socket, "quit\n", 5, MSG_NOSIGNAL | MSG_DONTWAIT);
        shutdown(engine->socket, SHUT_WR);
        for (double until = hr_now() + quitting_s;
             hr_now() < until && !hr_process_group_ended(&engine->group, how, sizeof how);)
            hr_sleep(0.002);
        while (!hr_process_group_reap(&engine->group))
            hr_sleep(0.002);
    }
    if (engine->socket >= 0)
        close(engine->socket);
    if (engine->errors >= 0)
        close(engine->errors);
    hr_buf_free(&engine->received);
    free(engine);
}

static bool fail_with_errors(const hr_gtp_program *engine, const char *what, hr_error *err) {
    char tail[SHOWN_ERROR_BYTES];
    off_t size = lseek(engine->errors, 0, SEEK_END);
    ssize_t got = pread(engine->errors, tail, sizeof tail,
                        size > SHOWN_ERROR_BYTES ? size - SHOWN_ERROR_BYTES : 0);
    hr_buf shown = {0};
    hr_utf8_append_printable(&shown, tail, got > 0 ? (size_t)got : 0, "\n");
    hr_error_set(err, HR_FAILURE, "%s%s%s", what, shown.size ? "; its standard error ends:\n" : "",
                 hr_buf_text(&shown));
    hr_buf_free(&shown);
    return false;
}

static bool receive(hr_gtp_program *engine, double until, hr_error *err) {
    struct pollfd readable = {engine->socket, POLLIN, 0};
    int ready = poll(&readable, 1, (int)ceil(fmax(0, until - hr_now()) * 1000));
    if (ready < 0)
        return errno == EINTR || hr_fail_errno(err, "cannot wait for it");
    if (ready == 0)
        return fail_with_errors(engine, "no answer came within --timeout; check that it speaks GTP",
                                err);
    char bytes[4096];
    ssize_t size = recv(engine->socket, bytes, sizeof bytes, 0);
    if (size <= 0)
        return fail_with_errors(engine, "the program ended", err);
    for (ssize_t i = 0; i < size; i++)
        if (bytes[i] != '\r' && bytes[i] != '\0')
            hr_buf_putc(&engine->received, bytes[i]);
    return hr_buf_check(&engine->received, err) &&
           (engine->received.size < MOST_ANSWER_BYTES ||
            hr_fail(err, "it wrote over 1 MiB and no GTP answer"));
}

char *hr_gtp_find_answer(hr_buf *received) {
    char *line = received->data;
    while (line && *line != '=' && *line != '?')
        if ((line = strchr(line, '\n')))
            line++;
    char *end = line ? strstr(line, "\n\n") : NULL;
    if (!end)
        return NULL;
    while (isspace((unsigned char)end[-1]))
        end--;
    *end = '\0';
    return line;
}

bool hr_gtp_program_ask(hr_gtp_program *engine, const char *command, const char **answer,
                        bool *refused, hr_error *err) {
    hr_buf_truncate(&engine->received, 0);
    // Only what it says of the latest command can explain a failure, and the rest would pile up.
    if (lseek(engine->errors, 0, SEEK_END) > MOST_ANSWER_BYTES && ftruncate(engine->errors, 0) == 0)
        lseek(engine->errors, 0, SEEK_SET);
    struct iovec parts[] = {{(char *)command, strlen(command)}, {"\n", 1}};
    // A program that has ended shows when its answer is read.
    sendmsg(engine->socket, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2},
            MSG_NOSIGNAL | MSG_DONTWAIT);
    char *found;
    for (double until = hr_now() + engine->timeout;
         !(found = hr_gtp_find_answer(&engine->received));)
        if (!receive(engine, until, err))
            return hr_fail_in(err, "`%s`", command);
    *answer = found + 1 + strspn(found + 1, " \t");
    if (refused)
        *refused = *found == '?';
    return refused || *found == '=' || hr_reject(err, "it refused `%s`: %.200s", command, *answer);
}
