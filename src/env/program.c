// The environment as a program that speaks JSON Lines. New episodes go to the newest process. One
// that has misbehaved is retired: it finishes the episodes that it has, and is then stopped.
#include "env/program.h"

#include "base/clock.h"
#include "env/chatter.h"
#include "env/child.h"
#include "env/loop.h"
#include "env/wire.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

// With this many serving episodes, a retired process takes new ones until another has drained.
enum { MAX_BUSY_PROCESSES = 4 };

typedef struct program program;

typedef struct process {
    struct process *older;
    program *owner;
    hr_child *child;
    size_t episode_count;
    int64_t highest_id;
    bool retired, has_replied;
    hr_chatter_line last_stray; // since its latest reply
    hr_chatter_tail tail;
} process;

struct program {
    hr_command command;
    hr_program_dialect dialect;
    hr_env_episodes *episodes; // the `state` of each is its process
    process *newest;
    hr_event_loop loop;
    hr_chatter chatter;
    hr_chatter_tail failure_tail; // of the process that last failed an episode
    char last_exit[96];
    uint64_t requests;
    double timeout;
    double clock, clock_read_at; // see read_clock
};

// While nobody polls, the pipes fill and the program cannot answer. So a long pause of ours, such
// as Ctrl-Z, counts as only a part of the timeout.
static double read_clock(program *self) {
    double now = hr_now();
    self->clock += fmin(now - self->clock_read_at, self->timeout / 4);
    self->clock_read_at = now;
    return self->clock;
}

// For faults that block nothing. They can come by the hundred, and must not each cost a process.
static void restart(void *opaque) {
    program *self = opaque;
    if (self->newest && !self->newest->older)
        self->newest->retired = true;
}

// A program may work through its requests one by one, so waiting for an older one does not count.
static void extend_later_deadlines(program *self, const hr_env_episode *answered) {
    double deadline = read_clock(self) + self->timeout;
    for (size_t i = 0; i < self->episodes->count; i++) {
        hr_env_episode *episode = &self->episodes->items[i];
        if (episode->state == answered->state && episode->request_number > answered->request_number)
            episode->deadline = deadline;
    }
}

static void on_output(void *context, const char *line, size_t size, bool cut) {
    process *from = context;
    program *self = from->owner;
    int64_t id = -1;
    json_t *object = NULL;
    hr_error problem;
    hr_wire_line meaning;
    if (cut) {
        meaning = hr_wire_leading_id(line, &id) ? HR_WIRE_BROKEN : HR_WIRE_STRAY;
        hr_error_set(&problem, HR_BAD_INPUT, "longer than %d MiB", HR_CHILD_LINE_MIB);
    } else {
        meaning = hr_wire_read(line, size, &id, &object, &problem);
    }
    if (meaning == HR_WIRE_NOTICE && self->dialect.notice) {
        self->dialect.notice(self->dialect.context, object);
        json_decref(object);
        return;
    }
    if ((meaning != HR_WIRE_REPLY && meaning != HR_WIRE_WAIT) || id > from->highest_id)
        from->last_stray = hr_chatter_stray(&self->chatter, line, size);
    // An id with no episode is a late reply to one that timed out or was abandoned.
    bool has_id = meaning != HR_WIRE_STRAY && meaning != HR_WIRE_NOTICE;
    hr_env_episode *episode = has_id ? hr_env_episodes_find(self->episodes, id) : NULL;
    bool faulty = cut, is_ours = episode && episode->state == from;
    if (is_ours && meaning == HR_WIRE_WAIT) {
        from->has_replied = true;
        episode->deadline = read_clock(self) + self->timeout;
    } else if (is_ours) {
        from->has_replied = true;
        from->last_stray.text[0] = '\0';
        if (episode->waiting)
            extend_later_deadlines(self, episode);
        if (!object)
            hr_env_episodes_fail(self->episodes, episode, "the reply is %s", problem.message);
        faulty = !object || !hr_env_episodes_answer(self->episodes, episode, object);
    }
    if (faulty)
        restart(self);
    json_decref(object);
}

static void on_error_output(void *context, const char *line, size_t size) {
    process *from = context;
    hr_chatter_error(&from->owner->chatter, &from->tail, line, size);
}

static void on_ended(void *context, const char *how) {
    process *ended = context;
    hr_env_episodes *episodes = ended->owner->episodes;
    snprintf(ended->owner->last_exit, sizeof ended->owner->last_exit, "%s", how);
    for (size_t i = 0; i < episodes->count; i++) {
        hr_env_episode *episode = &episodes->items[i];
        if (episode->state != ended)
            continue;
        episode->state = NULL;
        ended->owner->failure_tail = ended->tail;
        hr_env_episodes_fail(episodes, episode, "the environment %s%s%s", how,
                             *ended->last_stray.text ? "; its last stray line was: " : "",
                             ended->last_stray.text);
    }
    ended->episode_count = 0;
}

static bool start_process(program *self, hr_error *err) {
    process *started = malloc(sizeof *started);
    if (!started)
        return hr_no_memory(err);
    *started = (process){.older = self->newest, .owner = self, .highest_id = -1};
    hr_child_listener listener = {started, on_output, on_error_output, on_ended};
    if (!hr_child_start(&started->child, &self->loop.uv, &self->command, listener, err)) {
        free(started);
        return false;
    }
    if (self->newest)
        self->newest->retired = true;
    self->newest = started;
    if (!self->dialect.greeting)
        return true;
    hr_buf line = {0};
    hr_wire_line_of(&line, self->dialect.greeting);
    started->retired = !hr_child_send(started->child, &line);
    return !started->retired || hr_no_memory(err);
}

static bool needs_new_process(const program *self) {
    if (!self->newest || !hr_child_is_running(self->newest->child))
        return true;
    int busy = 0;
    for (const process *each = self->newest; each; each = each->older)
        busy += each->episode_count > 0;
    return self->newest->retired && busy < MAX_BUSY_PROCESSES;
}

static bool send_request(program *self, process *to, hr_env_episode *episode, hr_buf *line) {
    episode->request_number = self->requests++;
    episode->deadline = read_clock(self) + self->timeout;
    return hr_child_send(to->child, line);
}

bool hr_program_reset(void *opaque, hr_env_episode *episode, const hr_env_start *start,
                      const json_t *more) {
    program *self = opaque;
    hr_error problem;
    if (needs_new_process(self) && !start_process(self, &problem)) {
        hr_env_episodes_fail(self->episodes, episode, "%s", problem.message);
        return true;
    }
    process *to = self->newest;
    hr_buf line = {0};
    hr_wire_reset(&line, start, more);
    if (!send_request(self, to, episode, &line))
        return false;
    episode->state = to;
    to->episode_count++;
    if (episode->id > to->highest_id)
        to->highest_id = episode->id;
    return true;
}

static bool reset(void *self, hr_env_episode *episode, const hr_env_start *start) {
    return hr_program_reset(self, episode, start, NULL);
}

static bool step(void *opaque, hr_env_episode *episode, const hr_env_turn *turn) {
    program *self = opaque;
    hr_buf line = {0};
    hr_wire_step(&line, episode->id, turn, self->dialect.wants_tokens);
    return send_request(self, episode->state, episode, &line);
}

static void release(void *opaque, hr_env_episode *episode) {
    program *self = opaque;
    process *host = episode->state;
    host->episode_count--;
    if (episode->reply.outcome == HR_ENV_FAILED)
        self->failure_tail = host->tail;
    if (episode->refused)
        return;
    hr_buf line = {0};
    hr_wire_close(&line, episode->id);
    hr_child_send(host->child, &line);
}

static void time_out(program *self, hr_env_episode *episode) {
    process *host = episode->state;
    const char *hint = "", *quoted = "";
    if (hr_child_has_partial_line(host->child)) {
        hint = "; its output stops in the middle of a line, and a reply must end with a newline";
    } else if (*host->last_stray.text) {
        hint = "; its last line that was not a JSON reply with the request's \"id\" was: ";
        quoted = host->last_stray.text;
    } else if (!host->has_replied) {
        hint = "; it has written nothing yet: check that it reads one line at a time and flushes "
               "each reply, as in print(line, flush=True)";
    }
    hr_env_episodes_fail(self->episodes, episode, "no reply to a %s within %g s (env.timeout)%s%s",
                         episode->stepped ? "step" : "reset", self->timeout, hint, quoted);
    episode->timed_out = true;
    host->retired = true;
}

static void turn_loop(program *self, double seconds) {
    for (const process *each = self->newest; each; each = each->older)
        if (hr_child_is_ending(each->child))
            seconds = fmin(seconds, 0.002);
    hr_event_loop_turn(&self->loop, seconds);
}

static void tend_processes(program *self) {
    for (process **link = &self->newest; *link;) {
        process *each = *link;
        if (each->retired && each->episode_count == 0)
            hr_child_stop(each->child);
        if (hr_child_tend(each->child)) {
            link = &each->older;
        } else {
            *link = each->older;
            free(each);
        }
    }
}

static void await_replies(void *opaque, double seconds) {
    program *self = opaque;
    turn_loop(self, seconds);
    tend_processes(self);
    double now = read_clock(self);
    for (size_t i = 0; i < self->episodes->count; i++) {
        hr_env_episode *episode = &self->episodes->items[i];
        const process *host = episode->state;
        // A process that is ending will soon give a better reason.
        if (episode->waiting && now > episode->deadline && !hr_child_is_ending(host->child))
            time_out(self, episode);
    }
}

static void explain(void *opaque, hr_error *err) {
    program *self = opaque;
    hr_chatter_explain(&self->failure_tail, err);
}

bool hr_program_open(void **out, const hr_env_config *config, const hr_program_dialect *dialect,
                     hr_env_episodes *episodes, hr_error *err) {
    if (!(config->timeout > 0))
        return hr_reject(err, "env.timeout is %g, but must be above 0", config->timeout);
    program *self = calloc(1, sizeof *self);
    if (!self)
        return hr_no_memory(err);
    if (!hr_event_loop_open(&self->loop, err)) {
        free(self);
        return false;
    }
    *out = self;
    hr_chatter_init(&self->chatter);
    self->episodes = episodes;
    self->dialect = *dialect;
    self->timeout = config->timeout;
    self->clock_read_at = hr_now();
    return (hr_command_prepare(&self->command, config->command, config->folder, err) &&
            start_process(self, err)) ||
           hr_fail_in(err, "%s", dialect->key);
}

const char *hr_program_last_exit(const void *opaque) {
    const program *self = opaque;
    return *self->last_exit ? self->last_exit : NULL;
}

static bool open_program(void **out, const hr_env_config *config, hr_env_episodes *episodes,
                         hr_error *err) {
    if (json_object_size(config->options) > 0)
        return hr_reject(err, "only a built-in environment takes options; pass them to "
                              "env.command as arguments");
    return hr_program_open(out, config, &(hr_program_dialect){.key = "env.command"}, episodes, err);
}

static void close_program(void *opaque) {
    program *self = opaque;
    for (process *each = self->newest; each; each = each->older)
        hr_child_stop(each->child);
    while (self->newest)
        await_replies(self, 0.01);
    hr_event_loop_close(&self->loop);
    hr_chatter_flush(&self->chatter);
    hr_command_free(&self->command);
    free(self);
}

const hr_env_kind hr_env_program_kind = {.open = open_program,
                                         .close = close_program,
                                         .reset = reset,
                                         .step = step,
                                         .release = release,
                                         .wait = await_replies,
                                         .restart = restart,
                                         .explain = explain};
