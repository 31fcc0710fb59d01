// Several environments as one. Each keeps its own health, so one that always fails ends the run
// under its name, however well the others do.
#include "base/clock.h"
#include "env/kind.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// Environments share no way to wake a thread, so several are looked at in turn, this often.
static const double glance_s = 0.001;

typedef struct {
    char *name;
    hr_env *env;
    size_t episode_count;
} member;

typedef struct {
    hr_env_episodes *episodes; // the `state` of each is its member
    member *last_failed;
    size_t count;
    member members[];
} mix;

static bool open_mix(void **out, const hr_env_config *config, hr_env_episodes *episodes,
                     hr_error *err) {
    const hr_env_mix *entries = config->mix;
    mix *self = *out = calloc(1, sizeof *self + entries->count * sizeof(member));
    if (!self)
        return hr_no_memory(err);
    self->episodes = episodes;
    self->count = entries->count;
    for (size_t i = 0; i < self->count; i++) {
        const char *name = entries->names[i];
        if (name && !(self->members[i].name = strdup(name)))
            return hr_no_memory(err);
        if (name && !entries->open(entries->context, i, &self->members[i].env, err))
            return hr_fail_in(err, "env.mix.%s", name);
    }
    return true;
}

static void close_mix(void *opaque) {
    mix *self = opaque;
    for (size_t i = 0; i < self->count; i++) {
        hr_env_close(self->members[i].env);
        free(self->members[i].name);
    }
    free(self);
}

static void end_run(mix *self, const member *culprit, hr_error *why) {
    hr_error_prefix(why, "env.mix.%s", culprit->name);
    hr_env_episodes_abort(self->episodes, why);
}

static bool reset(void *opaque, hr_env_episode *episode, const hr_env_start *start) {
    mix *self = opaque;
    member *host = &self->members[start->entry];
    hr_error why;
    episode->state = host;
    host->episode_count++;
    if (!hr_env_reset(host->env, start, &why))
        end_run(self, host, &why);
    return true;
}

static bool step(void *self, hr_env_episode *episode, const hr_env_turn *turn) {
    member *host = episode->state;
    hr_error why;
    if (!hr_env_step(host->env, episode->id, turn, &why))
        end_run(self, host, &why);
    return true;
}

static void release(void *self, hr_env_episode *episode) {
    (void)self;
    member *host = episode->state;
    host->episode_count--;
    hr_env_close_episode(host->env, episode->id);
}

// Whether anything came.
static bool take_replies(mix *self, member *from, double seconds) {
    for (bool any = false;; any = true) {
        hr_env_reply reply;
        hr_error why;
        if (!hr_env_poll(from->env, any ? 0 : seconds, &reply, &why)) {
            end_run(self, from, &why);
            return true;
        }
        if (reply.outcome == HR_ENV_NOTHING)
            return any;
        hr_env_episode *episode = hr_env_episodes_find(self->episodes, reply.id);
        if (reply.outcome == HR_ENV_FAILED) {
            self->last_failed = from;
            hr_env_episodes_fail(self->episodes, episode, "env.mix.%s: %s", from->name,
                                 reply.reason);
        } else {
            hr_env_episodes_relay(self->episodes, episode, &reply);
        }
    }
}

static void await_replies(void *opaque, double seconds) {
    mix *self = opaque;
    member *busy = NULL;
    size_t busy_count = 0;
    bool any = false;
    for (member *each = self->members; each < self->members + self->count; each++) {
        any |= each->env && take_replies(self, each, 0);
        if (each->episode_count > 0) {
            busy = each;
            busy_count++;
        }
    }
    if (any || seconds <= 0)
        return;
    if (busy_count == 1)
        take_replies(self, busy, seconds);
    else
        hr_sleep(busy_count ? fmin(seconds, glance_s) : seconds);
}

static void explain(void *opaque, hr_error *err) {
    mix *self = opaque;
    if (self->last_failed)
        hr_env_explain(self->last_failed->env, err);
}

const hr_env_kind hr_env_mix_kind = {.open = open_mix,
                                     .close = close_mix,
                                     .reset = reset,
                                     .step = step,
                                     .release = release,
                                     .wait = await_replies,
                                     .explain = explain};
