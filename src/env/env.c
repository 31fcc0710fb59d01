#include "env/env.h"

#include "base/clock.h"
#include "base/log.h"
#include "env/health.h"
#include "env/kind.h"
#include "env/throttle.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

// How late a kind may notice what wakes no one, such as a missed deadline.
static const double LONGEST_WAIT = 0.05;

struct hr_env {
    const hr_env_kind *kind;
    void *self;
    hr_env_episodes episodes;
    json_t *lent; // what the latest reply from poll points into
    hr_env_health health;
    hr_throttle failure_log;
    char last_failure[HR_ENV_REASON_SIZE];
    bool given_up;
};

bool hr_env_open(hr_env **out, const hr_env_config *config, hr_error *err) {
    *out = NULL;
    if (!config->name == !config->command)
        return hr_reject(err, "set either env.name, for a built-in environment, or env.command");
    hr_env *env = calloc(1, sizeof *env);
    if (!env)
        return hr_no_memory(err);
    env->kind = config->name ? &hr_env_builtin_kind : &hr_env_program_kind;
    env->failure_log = (hr_throttle){.what = "failed episodes", .burst = 10};
    if (!env->kind->open(&env->self, config, &env->episodes, err)) {
        hr_env_close(env);
        return false;
    }
    *out = env;
    return true;
}

static void forget(hr_env *env, hr_env_episode *episode) {
    if (episode->state)
        env->kind->release(env->self, episode);
    hr_env_episodes_remove(&env->episodes, episode);
}

void hr_env_close(hr_env *env) {
    if (!env)
        return;
    while (env->episodes.count)
        forget(env, env->episodes.items);
    if (env->self)
        env->kind->close(env->self);
    hr_throttle_flush(&env->failure_log);
    json_decref(env->lent);
    free(env->episodes.items);
    free(env);
}

bool hr_env_reset(hr_env *env, int64_t id, uint64_t seed, hr_split split, const json_t *task,
                  hr_error *err) {
    if (id < 0 || id >= INT64_C(1) << 53)
        return hr_fail(err, "episode id %" PRId64 " is outside [0, 2^53)", id);
    if (hr_env_episodes_find(&env->episodes, id))
        return hr_fail(err, "episode %" PRId64 " was reset twice", id);
    hr_env_episode *episode = hr_env_episodes_add(&env->episodes, id);
    if (!episode)
        return hr_no_memory(err);
    episode->waiting = true;
    if (env->kind->reset(env->self, episode, seed & INT32_MAX, split, task))
        return true;
    forget(env, episode);
    return hr_no_memory(err);
}

bool hr_env_step(hr_env *env, int64_t id, const json_t *message, const char *finish_reason,
                 bool last, hr_error *err) {
    hr_env_episode *episode = hr_env_episodes_find(&env->episodes, id);
    if (!episode)
        return hr_fail(err, "episode %" PRId64 " is not open", id);
    if (episode->reply.outcome == HR_ENV_FAILED)
        return true;
    if (episode->waiting || episode->reply.outcome == HR_ENV_REPLY)
        return hr_fail(err, "episode %" PRId64 " already has a request open", id);
    episode->waiting = episode->stepped = true;
    episode->last = last;
    if (env->kind->step(env->self, episode, message, finish_reason))
        return true;
    episode->waiting = false;
    return hr_no_memory(err);
}

static void end_episode(hr_env *env, hr_env_episode *episode) {
    if (episode->reply.outcome == HR_ENV_FAILED) {
        snprintf(env->last_failure, sizeof env->last_failure, "%s", episode->reply.reason);
        if (hr_throttle_admit(&env->failure_log))
            hr_log("env: episode %" PRId64 " failed: %s", episode->id, episode->reply.reason);
    }
    hr_env_verdict verdict = hr_env_health_record(&env->health, &env->episodes, episode);
    forget(env, episode);
    if (verdict == HR_ENV_RESTART && env->kind->restart)
        env->kind->restart(env->self);
    env->given_up |= verdict == HR_ENV_GIVE_UP;
}

void hr_env_close_episode(hr_env *env, int64_t id) {
    hr_env_episode *episode = hr_env_episodes_find(&env->episodes, id);
    if (episode)
        end_episode(env, episode);
}

static bool give_up(hr_env *env, hr_error *err) {
    hr_error_set(err, HR_FAILURE,
                 "the environment always fails: %zu episodes in a row failed. The last one: %s",
                 env->health.failures, env->last_failure);
    if (env->kind->explain)
        env->kind->explain(env->self, err);
    return false;
}

static hr_env_episode *await_answer(hr_env *env, double max_wait) {
    hr_env_episode *episode = hr_env_episodes_answered(&env->episodes);
    double left = fmax(0, max_wait), until = hr_now() + left;
    while (!episode && left >= 0) {
        env->kind->wait(env->self, fmin(left, LONGEST_WAIT));
        episode = hr_env_episodes_answered(&env->episodes);
        left = until - hr_now();
    }
    return episode;
}

bool hr_env_poll(hr_env *env, double max_wait, hr_env_reply *reply, hr_error *err) {
    *reply = (hr_env_reply){.outcome = HR_ENV_NOTHING};
    json_decref(env->lent);
    env->lent = NULL;
    if (env->given_up)
        return give_up(env, err);
    hr_env_episode *episode = await_answer(env, max_wait);
    if (!episode)
        return true;
    *reply = episode->reply;
    env->lent = episode->owner;
    episode->owner = NULL;
    if (reply->outcome == HR_ENV_FAILED || reply->done)
        end_episode(env, episode);
    else
        episode->reply = (hr_env_reply){.outcome = HR_ENV_NOTHING};
    return true;
}
