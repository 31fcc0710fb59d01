#include "env/mcp/server.h"

#include "base/bounded.h"
#include "base/clock.h"
#include "base/log.h"
#include "env/mcp/session.h"
#include "env/retry.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_CONNECTS = 6, FIRST_STARTS = 2, MOST_STRIKES = 5 };

static const double shortest_handshake_s = 10, longest_probe_s = 10, longest_pause_s = 60;

struct hr_mcp_server {
    const hr_mcp_spec *spec;
    hr_mcp_session session;
    unsigned sessions;
    bool stopped;
    TAILQ_HEAD(, hr_mcp_call) calls; // the oldest first
    int sent, window;                // the window shrinks when the server is full
    double timeout, session_deadline;
    double clock, clock_read_at; // see read_clock

    // All since it last answered a call.
    int failures;
    double resume_at;
    char trouble[400];
    int strikes; // periods of one timeout in which calls failed
    double struck_at;
    hr_error fatal;
};

// While nobody polls, no reply is read. So a long pause of ours counts as a part of the timeout.
static double read_clock(hr_mcp_server *self) {
    double now = hr_now();
    self->clock += fmin(now - self->clock_read_at, fmax(self->timeout / 4, 0.1));
    self->clock_read_at = now;
    return self->clock;
}

static bool is_child(const hr_mcp_server *self) {
    return self->spec->url.size == 0;
}

static void give_up(hr_mcp_server *self, hr_status status, const char *preface, const char *why) {
    if (self->fatal.status == HR_OK)
        hr_error_set(&self->fatal, status, "the MCP server %s %s%s", self->spec->name, preface,
                     why);
}

static void withdraw(hr_mcp_server *self, hr_mcp_call *call) {
    hr_mcp_session_forget(&self->session, call->ticket);
    self->sent -= call->ticket != 0;
    call->ticket = 0;
}

static void finish(hr_mcp_server *self, hr_mcp_call *call) {
    withdraw(self, call);
    TAILQ_REMOVE(&self->calls, call, entry);
    json_decref(call->arguments);
    call->arguments = NULL;
    call->server = NULL;
}

static void cancel(hr_mcp_server *self, const hr_mcp_call *call) {
    if (call->ticket && call->session == self->sessions && self->session.phase >= HR_MCP_OPEN)
        hr_mcp_session_cancel(&self->session, call->ticket);
}

// Episodes that call no tool still finish, so the health of the episodes would hide a dead server.
static void fail(hr_mcp_server *self, hr_mcp_call *call, const char *why) {
    snprintf(call->failure, sizeof call->failure, "the MCP server %s %.400s", self->spec->name,
             why);
    finish(self, call);
    if (self->strikes && self->clock - self->struck_at < self->timeout)
        return;
    self->struck_at = self->clock;
    if (++self->strikes == MOST_STRIKES)
        give_up(self, HR_FAILURE, "answers no calls any more: it ", why);
}

static void answer(hr_mcp_server *self, hr_mcp_call *call, json_t *reply) {
    // Time behind older calls, in our queue or the server's, does not count.
    double deadline = read_clock(self) + self->timeout;
    for (hr_mcp_call *later = call; later; later = TAILQ_NEXT(later, entry))
        later->deadline = deadline;
    call->reply = reply;
    snprintf(call->failure, sizeof call->failure, "%s", reply ? "" : "out of memory");
    finish(self, call);
    self->window += self->window < self->spec->max_calls;
    self->failures = self->strikes = 0;
    self->trouble[0] = '\0';
}

static void back_off(hr_mcp_server *self, double asked, const char *why) {
    double now = hr_now();
    snprintf(self->trouble, sizeof self->trouble, "%s", why);
    // The calls that were sent together fail together, and count once.
    if (now >= self->resume_at)
        self->resume_at = now + hr_retry_pause(++self->failures, (uint64_t)self->session.tickets);
    self->resume_at = fmax(self->resume_at, now + fmin(asked, longest_pause_s));
}

static void break_session(hr_mcp_server *self, hr_mcp_fate fate, double asked, const char *why) {
    if (self->session.phase >= HR_MCP_OPEN)
        hr_log("env: the MCP server %s %s; the next call %s", self->spec->name, why,
               is_child(self) ? "starts it again" : "opens a new session");
    hr_mcp_session_end(&self->session);
    back_off(self, asked, why);
    if (self->session.listed)
        return;
    if (fate == HR_MCP_REFUSED)
        give_up(self, HR_BAD_INPUT, "", why);
    else if (self->failures >= (is_child(self) ? FIRST_STARTS : FIRST_CONNECTS) ||
             self->resume_at - hr_now() > self->timeout)
        give_up(self, HR_FAILURE, "", why);
}

static void advance_session(hr_mcp_server *self, const json_t *reply) {
    hr_error problem;
    if (!hr_mcp_session_advance(&self->session, reply, &problem))
        break_session(self, HR_MCP_REFUSED, 0, problem.message);
}

static hr_mcp_call *find_call(const hr_mcp_server *self, int64_t ticket) {
    hr_mcp_call *call;
    TAILQ_FOREACH(call, &self->calls, entry) {
        if (ticket && call->ticket == ticket)
            return call;
    }
    return NULL;
}

static void on_message(void *context, const json_t *message) {
    hr_mcp_server *self = context;
    if (json_object_get(message, "method")) {
        hr_mcp_session_serve(&self->session, message);
        return;
    }
    int64_t ticket = json_integer_value(json_object_get(message, "id"));
    if (self->session.phase == HR_MCP_PROBING || (ticket && ticket == self->session.awaited))
        advance_session(self, message);
    hr_mcp_call *call = find_call(self, ticket);
    if (call)
        answer(self, call, json_incref((json_t *)message));
}

static void settle_call(hr_mcp_server *self, hr_mcp_call *call, hr_mcp_fate fate, double asked,
                        const char *why) {
    if (fate == HR_MCP_OVERSIZED || fate == HR_MCP_DENSE) {
        json_t *cut = fate == HR_MCP_DENSE
                          ? json_sprintf("[output cut: more than %d MiB once parsed]",
                                         HR_MAX_PARSED_REPLY_MIB)
                          : json_sprintf("[output cut: more than %d MiB]", HR_MCP_MESSAGE_MIB);
        answer(self, call, json_pack("{s{so}}", "error", "message", cut));
    } else if (fate < HR_MCP_DEFERRED) {
        fail(self, call, why);
    } else {
        withdraw(self, call);
        if (fate != HR_MCP_EXPIRED) {
            self->window = self->sent ? self->sent : 1;
            back_off(self, asked, why);
        } else if (call->session == self->sessions && self->session.phase != HR_MCP_CLOSED) {
            break_session(self, fate, asked, why);
        }
    }
}

static void on_fate(void *context, int64_t ticket, hr_mcp_fate fate, double asked,
                    const char *why) {
    hr_mcp_server *self = context;
    hr_mcp_call *call = find_call(self, ticket);
    if (call)
        settle_call(self, call, fate, asked, why);
    else if (!ticket || ticket != self->session.awaited)
        return;
    else if (fate == HR_MCP_DELIVERED && self->session.phase == HR_MCP_CONFIRMING)
        advance_session(self, NULL);
    else
        break_session(self, fate == HR_MCP_DELIVERED ? HR_MCP_REFUSED : fate, asked, why);
}

static void fail_sent_calls(hr_mcp_server *self, const char *why) {
    for (hr_mcp_call *call = TAILQ_FIRST(&self->calls), *next; call; call = next) {
        next = TAILQ_NEXT(call, entry);
        if (call->ticket)
            fail(self, call, why);
    }
}

static void on_ended(void *context, const char *why) {
    hr_mcp_server *self = context;
    if (self->session.phase != HR_MCP_CLOSED)
        break_session(self, HR_MCP_LOST, 0, why);
    fail_sent_calls(self, why);
}

static void send_calls(hr_mcp_server *self) {
    for (hr_mcp_call *call = TAILQ_FIRST(&self->calls); call; call = TAILQ_NEXT(call, entry)) {
        if (self->session.phase != HR_MCP_OPEN || self->sent >= self->window)
            return;
        if (call->ticket)
            continue;
        if (hr_now() < self->resume_at)
            return;
        self->sent++;
        call->session = self->sessions;
        hr_mcp_session_call(&self->session, call->tool, call->arguments, &call->ticket);
    }
}

static void time_out(hr_mcp_server *self, hr_mcp_call *call) {
    char why[600];
    bool sent = call->ticket != 0;
    snprintf(why, sizeof why, "did not answer a call of %.60s within %g s (env.timeout)%s%s",
             call->tool, self->timeout, *self->trouble ? "; it " : "", self->trouble);
    cancel(self, call);
    call->timed_out = true;
    fail(self, call, why);
    // A tool that blocks may have taken the whole process with it.
    if (sent && is_child(self) && self->session.phase == HR_MCP_OPEN) {
        self->session_deadline = self->clock + fmin(self->timeout, longest_probe_s);
        hr_mcp_session_probe(&self->session);
    }
}

static void begin_session(hr_mcp_server *self) {
    hr_error problem;
    self->sessions++;
    self->session_deadline = self->clock + fmax(self->timeout, shortest_handshake_s);
    if (!hr_mcp_session_begin(&self->session, &problem))
        break_session(self, HR_MCP_REFUSED, 0, problem.message);
}

static void abandon_session(hr_mcp_server *self) {
    char why[160] = "hangs";
    if (self->session.phase != HR_MCP_PROBING)
        snprintf(why, sizeof why, "did not finish the handshake within %g s%s",
                 fmax(self->timeout, shortest_handshake_s),
                 is_child(self) ? "; it must speak MCP on its standard input and output" : "");
    if (!self->session.listed)
        give_up(self, HR_FAILURE, "", why);
    break_session(self, HR_MCP_LOST, 0, why);
    if (is_child(self))
        fail_sent_calls(self, why);
}

bool hr_mcp_server_tend(hr_mcp_server *self) {
    bool stopping = self->session.link->tend(self->session.link);
    if (self->stopped || self->fatal.status != HR_OK)
        return stopping;
    double now = read_clock(self);
    // Deadlines never fall from one call to the next.
    while (!TAILQ_EMPTY(&self->calls) && TAILQ_FIRST(&self->calls)->deadline < now)
        time_out(self, TAILQ_FIRST(&self->calls));
    bool wanted = !self->session.listed || !TAILQ_EMPTY(&self->calls);
    if (self->session.awaited && now > self->session_deadline)
        abandon_session(self);
    else if (self->session.phase == HR_MCP_CLOSED && wanted && !stopping &&
             hr_now() >= self->resume_at)
        begin_session(self);
    send_calls(self);
    return stopping;
}

void hr_mcp_call_start(hr_mcp_call *call, hr_mcp_server *self, const char *tool,
                       json_t *arguments) {
    *call = (hr_mcp_call){.server = self,
                          .tool = tool,
                          .arguments = arguments,
                          .deadline = read_clock(self) + self->timeout};
    TAILQ_INSERT_TAIL(&self->calls, call, entry);
    send_calls(self);
}

void hr_mcp_call_clear(hr_mcp_call *call) {
    if (call->server) {
        cancel(call->server, call);
        finish(call->server, call);
    }
    json_decref(call->reply);
    *call = (hr_mcp_call){0};
}

bool hr_mcp_server_open(hr_mcp_server **out, const hr_mcp_spec *spec, uv_loop_t *loop,
                        double timeout, hr_error *err) {
    hr_mcp_server *self = calloc(1, sizeof *self);
    if (!self)
        return hr_no_memory(err);
    self->spec = spec;
    self->timeout = timeout;
    self->window = spec->max_calls;
    self->clock_read_at = hr_now();
    TAILQ_INIT(&self->calls);
    hr_mcp_listener listener = {self, on_message, on_fate, on_ended};
    if (!(is_child(self) ? hr_mcp_pipes_open : hr_mcp_http_open)(&self->session.link, spec, loop,
                                                                 listener, err)) {
        hr_mcp_server_free(self);
        return false;
    }
    *out = self;
    return true;
}

void hr_mcp_server_stop(hr_mcp_server *self) {
    self->stopped = true;
    hr_mcp_session_end(&self->session);
}

void hr_mcp_server_free(hr_mcp_server *self) {
    if (self->session.link)
        self->session.link->free(self->session.link);
    json_decref(self->session.tools);
    free(self);
}

const json_t *hr_mcp_server_tools(const hr_mcp_server *self) {
    return self->session.listed ? self->session.tools : NULL;
}

bool hr_mcp_server_has_calls(const hr_mcp_server *self) {
    return !TAILQ_EMPTY(&self->calls);
}

bool hr_mcp_server_check(const hr_mcp_server *self, hr_error *err) {
    if (self->fatal.status == HR_OK)
        return true;
    *err = self->fatal;
    if (self->session.link->explain)
        self->session.link->explain(self->session.link, err);
    return false;
}

void hr_mcp_server_explain(const hr_mcp_server *self, hr_error *err) {
    if (!self->strikes || !self->session.link->explain)
        return;
    hr_error_set(err, err->status, "%s\nThe MCP server %s is failing.", err->message,
                 self->spec->name);
    self->session.link->explain(self->session.link, err);
}
