#include "api/gateway/launcher.h"

#include "base/clock.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// Linux allows one variable 128 KiB.
enum { LONGEST_TASK = 100 << 10, SHOWN_TAIL = 440 };

// For a process whose work is over, before the second that any child gets.
static const double exit_grace_s = 2;

struct hr_gateway_process {
    hr_gateway_process *next;
    hr_gateway_launcher *launcher;
    hr_child *child;
    hr_gateway_session *session; // NULL for a worker, and once the episode has ended
    double stop_at;
    hr_chatter_tail tail;
};

bool hr_gateway_launcher_open(hr_gateway_launcher *launcher, const char *const *arguments,
                              const char *folder, hr_error *err) {
    hr_chatter_init(&launcher->chatter);
    return hr_command_prepare(&launcher->command, arguments, folder, err);
}

void hr_gateway_launcher_close(hr_gateway_launcher *launcher) {
    hr_chatter_flush(&launcher->chatter);
    hr_command_free(&launcher->command);
}

static void on_output(void *context, const char *line, size_t size, bool cut) {
    (void)cut;
    hr_chatter_stray(&((hr_gateway_process *)context)->launcher->chatter, line, size);
}

static void on_error_output(void *context, const char *line, size_t size) {
    hr_gateway_process *process = context;
    if (!process->launcher->muted)
        hr_chatter_error(&process->launcher->chatter, &process->tail, line, size);
}

// With the lock. A worker that never asked would do no better if it were started again, so the
// episodes that wait for it fail too.
static void fail_sessions(hr_gateway_launcher *launcher, hr_gateway_session *own,
                          const char *reason) {
    hr_gateway_hub *hub = launcher->hub;
    if (own)
        hr_gateway_session_fail(own, reason);
    for (hr_gateway_session *each = hub->sessions; launcher->worker && each; each = each->next)
        if (each->taken || !hub->asked)
            hr_gateway_session_fail(each, reason);
    hub->asked = false;
}

static void on_ended(void *context, const char *how) {
    hr_gateway_process *process = context;
    hr_gateway_launcher *launcher = process->launcher;
    const hr_chatter_tail *tail = &process->tail;
    size_t shown = tail->size < SHOWN_TAIL ? tail->size : SHOWN_TAIL;
    launcher->ended++;
    hr_error reason;
    hr_error_set(&reason, HR_FAILURE, "the agent %s without posting a reward%s%.*s", how,
                 shown ? "; its standard error ends with: " : "", (int)shown,
                 tail->text + tail->size - shown);
    hr_gateway_hub_lock(launcher->hub);
    if (launcher->worker || (process->session && !process->session->verdict))
        launcher->failure_tail = *tail;
    fail_sessions(launcher, process->session, reason.message);
    hr_gateway_hub_unlock(launcher->hub, false);
}

static void add_variable(hr_buf *block, const char *name, const char *value) {
    hr_buf_printf(block, "%s=%s", name, value);
    hr_buf_putc(block, '\0');
}

static void add_json(hr_buf *block, const char *name, const json_t *value) {
    hr_buf text = {0};
    hr_json_append(&text, value);
    if (text.size <= LONGEST_TASK)
        add_variable(block, name, hr_buf_text(&text));
    block->failed |= text.failed;
    hr_buf_free(&text);
}

// Each as NAME=VALUE with a NUL after it.
static hr_buf own_variables(const hr_gateway_hub *hub, const hr_gateway_session *session) {
    hr_buf block = {0};
    // Clients insist on a key, and the user's real one should go nowhere.
    add_variable(&block, "OPENAI_API_KEY", "headrace");
    const char *direct = getenv("no_proxy") ? getenv("no_proxy") : getenv("NO_PROXY");
    for (int upper = 0; upper < 2 && !(direct && strcmp(direct, "*") == 0); upper++) {
        hr_buf_printf(&block, "%s=%s%s127.0.0.1", upper ? "NO_PROXY" : "no_proxy",
                      direct ? direct : "", direct && *direct ? "," : "");
        hr_buf_putc(&block, '\0');
    }
    if (!session) {
        hr_buf_printf(&block, "HEADRACE_EPISODES_URL=%s%s", hub->url, hub->episodes_path);
        hr_buf_putc(&block, '\0');
        return block;
    }
    const json_t *offer = session->offer;
    add_variable(&block, "OPENAI_BASE_URL", hr_json_string_at(offer, "base_url"));
    add_variable(&block, "OPENAI_API_BASE", hr_json_string_at(offer, "base_url"));
    add_variable(&block, "HEADRACE_REWARD_URL", hr_json_string_at(offer, "reward_url"));
    add_variable(&block, "HEADRACE_SPLIT", hr_json_string_at(offer, "split"));
    add_json(&block, "HEADRACE_SEED", json_object_get(offer, "seed"));
    add_json(&block, "HEADRACE_TASK", json_object_get(offer, "task"));
    return block;
}

static bool sets_name_of(const hr_buf *block, const char *variable) {
    for (size_t at = 0; at < block->size; at += strlen(block->data + at) + 1)
        if (strncmp(block->data + at, variable, strcspn(block->data + at, "=") + 1) == 0)
            return true;
    return false;
}

// Ours, and then the inherited ones that have other names. It points into both.
static char **merge_variables(char *const *inherited, const hr_buf *block) {
    size_t count = 0, own = 0;
    while (inherited[count])
        count++;
    for (size_t at = 0; at < block->size; at++)
        own += block->data[at] == '\0';
    char **list = block->failed ? NULL : calloc(own + count + 1, sizeof *list), **end = list;
    for (size_t at = 0; list && at < block->size; at += strlen(block->data + at) + 1)
        *end++ = block->data + at;
    for (size_t i = 0; list && i < count; i++)
        if (!sets_name_of(block, inherited[i]))
            *end++ = inherited[i];
    return list;
}

static bool start(hr_gateway_launcher *launcher, hr_gateway_session *session, hr_error *err) {
    hr_gateway_process *process = malloc(sizeof *process);
    if (!process)
        return hr_no_memory(err);
    *process = (hr_gateway_process){
        .next = launcher->processes, .launcher = launcher, .session = session, .stop_at = INFINITY};
    hr_buf block = own_variables(launcher->hub, session);
    hr_command command = launcher->command;
    command.variables = merge_variables(launcher->command.variables, &block);
    hr_child_listener listener = {process, on_output, on_error_output, on_ended};
    bool ok = (command.variables || hr_no_memory(err)) &&
              hr_child_start(&process->child, launcher->loop, &command, listener, err);
    free(command.variables);
    hr_buf_free(&block);
    if (!ok) {
        free(process);
        return false;
    }
    launcher->processes = process;
    launcher->count++;
    return true;
}

// Only this thread frees a session, so it stays after the lock is given up.
static hr_gateway_session *claim_queued(hr_gateway_launcher *launcher) {
    hr_gateway_hub *hub = launcher->hub;
    hr_gateway_hub_lock(hub);
    hr_gateway_session *session = hub->sessions;
    while (session && (session->taken || session->verdict))
        session = session->next;
    if (session) {
        session->taken = !launcher->worker;
        session->idle_since = hub->clock;
    }
    hr_gateway_hub_unlock(hub, false);
    return session;
}

bool hr_gateway_launcher_tend(hr_gateway_launcher *launcher) {
    bool ending = false;
    for (hr_gateway_process **link = &launcher->processes, *each; (each = *link);) {
        if (hr_now() >= each->stop_at)
            hr_child_stop(each->child);
        if (hr_child_tend(each->child)) {
            ending |= hr_child_is_ending(each->child);
            link = &each->next;
        } else {
            *link = each->next;
            launcher->count--;
            free(each);
        }
    }
    for (hr_gateway_session *session;
         launcher->count < launcher->most && (session = claim_queued(launcher));) {
        hr_gateway_session *own = launcher->worker ? NULL : session;
        hr_error problem;
        if (start(launcher, own, &problem))
            continue;
        hr_gateway_hub_lock(launcher->hub);
        fail_sessions(launcher, session, problem.message);
        hr_gateway_hub_unlock(launcher->hub, false);
    }
    return ending;
}

void hr_gateway_launcher_release(hr_gateway_launcher *launcher, const hr_gateway_session *session,
                                 bool failed) {
    for (hr_gateway_process *each = launcher->processes; each; each = each->next) {
        if (failed && (launcher->worker || each->session == session))
            launcher->failure_tail = each->tail;
        if (each->session == session) {
            each->session = NULL;
            each->stop_at = hr_now() + (failed ? 0 : exit_grace_s);
        }
    }
}

void hr_gateway_launcher_stop(hr_gateway_launcher *launcher, bool at_once) {
    for (hr_gateway_process *each = launcher->processes; each; each = each->next)
        each->stop_at = fmin(each->stop_at, hr_now() + (at_once ? 0 : exit_grace_s));
}
