#include "env/builtin.h"

#include "base/clock.h"
#include "base/random.h"
#include "env/delay.h"
#include "env/kind.h"
#include "env/steppers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const hr_builtin_env *const builtins[] = {
    &hr_calculator_env,
    &hr_check_env,
    &hr_code_env,
    &hr_sql_env,
};

typedef struct {
    const hr_builtin_env *functions;
    void *shared;
    json_t *options;
    hr_steppers *steppers; // NULL if steps answer at once
    hr_env_episodes *episodes;
    hr_env_delay delay;
    double timeout;
} builtin;

typedef struct {
    void *own;        // the built-in's
    hr_step_job *job; // of a step that a thread has yet to answer
    bool delayed;
    uint64_t delay_key;
    json_t *held; // a reply that is due at the episode's deadline
    bool too_late;
} builtin_episode;

json_t *hr_builtin_error(const hr_error *err, bool fatal) {
    return json_pack("{so sb}", "error", hr_json_text(err->message, strlen(err->message)), "fatal",
                     fatal);
}

static const hr_builtin_env *find_builtin(const char *name, hr_error *err) {
    for (size_t i = 0; i < HR_COUNT(builtins); i++)
        if (strcmp(builtins[i]->name, name) == 0)
            return builtins[i];
    hr_buf names = {0};
    for (size_t i = 0; i < HR_COUNT(builtins); i++)
        hr_buf_printf(&names, "%s%s", i ? ", " : "", builtins[i]->name);
    hr_error_set(err, HR_BAD_INPUT,
                 "env.name: there is no built-in environment '%s' (built in: %s); to run your "
                 "own, set env.command",
                 name, hr_buf_text(&names));
    hr_buf_free(&names);
    return NULL;
}

static bool open_builtin(void **out, const hr_env_config *config, hr_env_episodes *episodes,
                         hr_error *err) {
    const hr_builtin_env *functions = find_builtin(config->name, err);
    if (!functions)
        return false;
    builtin *self = calloc(1, sizeof *self);
    json_t *options = config->options ? json_deep_copy(config->options) : json_object();
    bool ok = ((self && options) || hr_no_memory(err)) &&
              hr_env_delay_read(&self->delay, options, err) &&
              functions->open(&self->shared, options, config->folder ? config->folder : ".", err);
    if (!ok) {
        json_decref(options);
        free(self);
        return false;
    }
    self->functions = functions;
    self->options = options;
    self->episodes = episodes;
    self->timeout = config->timeout > 0 ? config->timeout : INFINITY;
    *out = self;
    return !functions->threads ||
           hr_steppers_open(&self->steppers, functions, functions->threads(self->shared), err);
}

static void close_builtin(void *opaque) {
    builtin *self = opaque;
    hr_steppers_close(self->steppers);
    self->functions->close(self->shared);
    json_decref(self->options);
    free(self);
}

static bool deliver(builtin *self, hr_env_episode *episode, json_t *reply) {
    if (reply)
        hr_env_episodes_answer(self->episodes, episode, reply);
    else
        hr_env_episodes_fail(self->episodes, episode, "out of memory");
    json_decref(reply);
    return true;
}

static bool reset(void *opaque, hr_env_episode *episode, const hr_env_start *start) {
    builtin *self = opaque;
    builtin_episode *state = episode->state = calloc(1, sizeof *state);
    if (!state)
        return false;
    state->delayed =
        self->delay.median_s > 0 && (start->split == HR_SPLIT_TRAIN || self->delay.in_eval);
    state->delay_key = hr_random_key(start->seed, (uint64_t)episode->id);
    return deliver(self, episode, self->functions->reset(self->shared, &state->own, start));
}

// Only a reply with messages is a tool's, so the final score comes at once.
static bool deliver_or_delay(builtin *self, hr_env_episode *episode, json_t *reply) {
    builtin_episode *state = episode->state;
    if (!state->delayed || json_array_size(json_object_get(reply, "messages")) == 0)
        return deliver(self, episode, reply);
    state->delay_key = hr_random_key(state->delay_key, 1);
    double seconds = hr_env_delay_draw(&self->delay, state->delay_key);
    state->held = reply;
    state->too_late = seconds > self->timeout;
    episode->deadline = hr_now() + fmin(seconds, self->timeout);
    return true;
}

static bool step(void *opaque, hr_env_episode *episode, const hr_env_turn *turn) {
    builtin *self = opaque;
    builtin_episode *state = episode->state;
    if (!self->steppers)
        return deliver_or_delay(self, episode, self->functions->step(state->own, turn, NULL));
    state->job = hr_steppers_submit(self->steppers, state->own, turn);
    return state->job != NULL;
}

static void release(void *opaque, hr_env_episode *episode) {
    builtin *self = opaque;
    builtin_episode *state = episode->state;
    if (state->job)
        hr_steppers_abandon(self->steppers, state->job);
    else if (state->own)
        self->functions->free_episode(state->own);
    json_decref(state->held);
    free(state);
}

static void end_delay(builtin *self, hr_env_episode *episode) {
    builtin_episode *state = episode->state;
    if (state->too_late) {
        hr_env_episodes_fail(self->episodes, episode,
                             "no reply to a step within %g s (env.timeout)", self->timeout);
        episode->timed_out = true;
    } else {
        hr_env_episodes_answer(self->episodes, episode, state->held);
    }
    json_decref(state->held);
    state->held = NULL;
}

static void await_replies(void *opaque, double seconds) {
    builtin *self = opaque;
    double now = hr_now();
    for (size_t i = 0; i < self->episodes->count; i++) {
        hr_env_episode *episode = &self->episodes->items[i];
        builtin_episode *state = episode->state;
        json_t *reply;
        if (state->job && hr_steppers_collect(state->job, &reply)) {
            state->job = NULL;
            deliver_or_delay(self, episode, reply);
            seconds = 0;
        }
        if (!state->held)
            continue;
        seconds = fmin(seconds, episode->deadline - now);
        if (episode->deadline <= now)
            end_delay(self, episode);
    }
    if (seconds > 0 && self->steppers)
        hr_steppers_wait(self->steppers, seconds);
    else if (seconds > 0)
        hr_sleep(seconds);
}

const hr_env_kind hr_env_builtin_kind = {.open = open_builtin,
                                         .close = close_builtin,
                                         .reset = reset,
                                         .step = step,
                                         .release = release,
                                         .wait = await_replies};
