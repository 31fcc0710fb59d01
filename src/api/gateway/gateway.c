#include "api/gateway/gateway.h"

#include "api/gateway/launcher.h"
#include "api/parameters.h"
#include "env/loop.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

// Each process takes five descriptors and a connection.
enum { DEFAULT_PROCESSES = 16, MOST_PROCESSES = 64, MOST_WORDS = 256 };

// Processes that may end before any has called the model. Some rows of the data may be at fault.
enum { MOST_FALSE_STARTS = 32, MOST_FALSE_STARTS_OF_A_WORKER = 3 };

typedef struct {
    hr_env_episodes *episodes; // the `state` of each is its session
    hr_gateway_hub *hub;
    hr_gateway_launcher launcher; // allows no process at a fixed port
    hr_event_loop loop;
    uv_async_t wake;
    bool called;  // the model, in any episode
    bool hurried; // a process is ending
    double timeout;
    double idle_since; // by the hub's clock: when no episode last waited in vain for the worker
} gateway;

typedef struct {
    const json_t *command, *worker;
    int port, processes;
} settings;

static bool read_map(settings *out, const json_t *map, hr_error *err) {
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)map, name, value) {
        if (strcmp(name, "command") != 0 && strcmp(name, "processes") != 0 &&
            strcmp(name, "worker") != 0 && strcmp(name, "port") != 0)
            return hr_reject(
                err, "`%.200s` is unknown; the keys are command, processes, worker and port", name);
    }
    out->command = hr_json_member(map, "command");
    out->worker = hr_json_member(map, "worker");
    hr_api_problem problem = {0};
    bool ok = hr_api_integer(map, "port", 1, 65535, &out->port, &problem) &&
              hr_api_integer(map, "processes", 1, MOST_PROCESSES, &out->processes, &problem);
    if (!ok)
        *err = problem.error;
    return ok;
}

static bool read_settings(settings *out, const hr_env_config *config, hr_error *err) {
    *out = (settings){.command = config->agent};
    if (json_object_size(config->options) > 0)
        return hr_reject(err, "it takes no env.options; pass them to the program as arguments");
    if (json_is_object(config->agent) && !read_map(out, config->agent, err))
        return false;
    if (!!out->command + !!out->worker + !!out->port != 1)
        return hr_reject(err, "give a command such as [python3, my_agent.py], or a map with "
                              "exactly one of `command`, `worker` and `port`");
    return out->command || !out->processes ||
           hr_reject(err, "`processes` goes only with `command`, which starts one an episode");
}

// YAML makes numbers of some words, so those are spelled out again.
static bool open_launcher(gateway *self, const json_t *command, const char *folder, hr_error *err) {
    size_t count = json_is_array(command) ? json_array_size(command) : 1;
    if (count > MOST_WORDS)
        return hr_reject(err, "the command has %zu words; the most is %d", count, MOST_WORDS);
    hr_buf spelled[MOST_WORDS] = {0};
    const char *words[MOST_WORDS + 1] = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        const json_t *word = json_is_array(command) ? json_array_get(command, i) : command;
        if (json_is_number(word) || json_is_boolean(word))
            hr_json_append(&spelled[i], word);
        words[i] = json_is_string(word) ? json_string_value(word) : spelled[i].data;
        ok = words[i] || hr_reject(err, "word %zu of the command is not text; quote it", i + 1);
    }
    ok = ok && hr_gateway_launcher_open(&self->launcher, words, folder, err);
    for (size_t i = 0; i < count; i++)
        hr_buf_free(&spelled[i]);
    return ok;
}

static bool configure(gateway *self, const hr_env_config *config, hr_error *err) {
    settings given;
    if (!read_settings(&given, config, err) ||
        !hr_gateway_hub_open(&self->hub, given.port, !given.command, err))
        return false;
    if (given.port)
        return true;
    int most = given.worker ? 1 : given.processes ? given.processes : DEFAULT_PROCESSES;
    self->launcher = (hr_gateway_launcher){
        .hub = self->hub, .loop = &self->loop.uv, .worker = given.worker, .most = most};
    return open_launcher(self, given.worker ? given.worker : given.command, config->folder, err);
}

static bool open_gateway(void **out, const hr_env_config *config, hr_env_episodes *episodes,
                         hr_error *err) {
    gateway *self = calloc(1, sizeof *self);
    if (!self)
        return hr_no_memory(err);
    if (!hr_event_loop_open(&self->loop, err)) {
        free(self);
        return false;
    }
    int failure = uv_async_init(&self->loop.uv, &self->wake, NULL);
    if (failure) {
        hr_event_loop_close(&self->loop);
        free(self);
        return hr_fail(err, "cannot make an event loop: %s", uv_strerror(failure));
    }
    *out = self;
    self->episodes = episodes;
    self->timeout = config->timeout;
    return configure(self, config, err) || hr_fail_in(err, "env.agent");
}

static bool reset(void *opaque, hr_env_episode *episode, const hr_env_start *start) {
    gateway *self = opaque;
    episode->state = hr_gateway_session_new(self->hub->url, start, &self->wake);
    if (!episode->state)
        return false;
    hr_gateway_hub_lock(self->hub);
    if (!self->hub->sessions)
        self->idle_since = self->hub->clock;
    hr_gateway_hub_add(self->hub, episode->state);
    hr_gateway_hub_unlock(self->hub, true);
    uv_async_send(&self->wake);
    return true;
}

static bool step(void *opaque, hr_env_episode *episode, const hr_env_turn *turn) {
    gateway *self = opaque;
    hr_gateway_session *session = episode->state;
    hr_gateway_hub_lock(self->hub);
    bool ok = hr_gateway_session_answer(session, turn);
    session->idle_since = self->hub->clock;
    hr_gateway_hub_unlock(self->hub, true);
    uv_async_send(&self->wake);
    return ok;
}

static void release(void *opaque, hr_env_episode *episode) {
    gateway *self = opaque;
    hr_gateway_launcher_release(&self->launcher, episode->state, !episode->reply.done);
    hr_gateway_hub_lock(self->hub);
    hr_gateway_hub_remove(self->hub, episode->state);
    hr_gateway_hub_unlock(self->hub, true);
}

static void restart(void *opaque) {
    gateway *self = opaque;
    if (self->launcher.worker)
        hr_gateway_launcher_stop(&self->launcher, true);
}

static void time_out(gateway *self, hr_env_episode *episode, const char *what) {
    hr_env_episodes_fail(self->episodes, episode, "the agent did not %s within %g s (env.timeout)",
                         what, self->timeout);
    episode->timed_out = true;
}

// With the lock.
static void take_reply(gateway *self, hr_env_episode *episode) {
    hr_gateway_session *session = episode->state;
    const char *failure = hr_json_string_at(session->verdict, "failure");
    if (failure)
        hr_env_episodes_fail(self->episodes, episode, "%s", failure);
    if (!episode->waiting)
        return;
    json_t *reply = hr_gateway_session_next(session);
    if (reply)
        hr_env_episodes_answer(self->episodes, episode, reply);
    else if (session->taken && self->hub->clock - session->idle_since > self->timeout)
        time_out(self, episode,
                 episode->stepped ? "call the model again or post a reward" : "call the model");
    self->called |= session->called;
    json_decref(reply);
}

// With the lock. An episode may queue for as long as the worker plays others.
static void watch_worker(gateway *self) {
    for (const hr_gateway_session *each = self->hub->sessions; each; each = each->next)
        if (each->taken)
            self->idle_since = self->hub->clock;
    if (!self->hub->sessions || self->hub->clock - self->idle_since <= self->timeout)
        return;
    for (size_t i = 0; i < self->episodes->count; i++)
        time_out(self, &self->episodes->items[i], "ask HEADRACE_EPISODES_URL for an episode");
    self->idle_since = self->hub->clock;
    restart(self);
}

static void turn_loop(gateway *self, double seconds) {
    hr_event_loop_turn(&self->loop, self->hurried ? fmin(seconds, 0.002) : seconds);
    self->hurried = hr_gateway_launcher_tend(&self->launcher);
}

static void explain(void *opaque, hr_error *err) {
    gateway *self = opaque;
    if (self->launcher.most)
        hr_chatter_explain(&self->launcher.failure_tail, err);
}

// Starting a process is slow, so this would take minutes to show as episodes that always fail.
static void check_starts(gateway *self) {
    const hr_gateway_launcher *launcher = &self->launcher;
    if (self->called ||
        launcher->ended < (launcher->worker ? MOST_FALSE_STARTS_OF_A_WORKER : MOST_FALSE_STARTS))
        return;
    hr_error why;
    hr_error_set(&why, HR_BAD_INPUT,
                 "env.agent: the program has ended %" PRId64
                 " times without calling the model at %s",
                 launcher->ended, launcher->worker ? "an episode's base_url" : "OPENAI_BASE_URL");
    explain(self, &why);
    hr_env_episodes_abort(self->episodes, &why);
}

static void await_agent(void *opaque, double seconds) {
    gateway *self = opaque;
    turn_loop(self, seconds);
    hr_gateway_hub_lock(self->hub);
    if (self->launcher.worker)
        watch_worker(self);
    for (size_t i = 0; i < self->episodes->count; i++)
        take_reply(self, &self->episodes->items[i]);
    hr_gateway_hub_unlock(self->hub, false);
    check_starts(self);
}

static void close_gateway(void *opaque) {
    gateway *self = opaque;
    // Each episode that was left has raised an error in the agent.
    self->launcher.muted = true;
    hr_gateway_hub_end(self->hub);
    hr_gateway_launcher_stop(&self->launcher, false);
    while (self->launcher.count)
        turn_loop(self, 0.01);
    hr_gateway_launcher_close(&self->launcher);
    hr_gateway_hub_close(self->hub);
    uv_close((uv_handle_t *)&self->wake, NULL);
    hr_event_loop_close(&self->loop);
    free(self);
}

const hr_env_kind hr_gateway_kind = {.open = open_gateway,
                                     .close = close_gateway,
                                     .reset = reset,
                                     .step = step,
                                     .release = release,
                                     .wait = await_agent,
                                     .restart = restart,
                                     .explain = explain};
