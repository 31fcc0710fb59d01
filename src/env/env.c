#include "env/env.h"

#include "base/clock.h"
#include "base/log.h"
#include "env/health.h"
#include "env/kind.h"
#include "env/throttle.h"
#include "env/tools.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

// How late a kind may notice what wakes no one, such as a missed deadline.
static const double LONGEST_WAIT = 0.05;

enum { REASONS_REMEMBERED = 32 };

struct hr_env {
    const hr_env_kind *kind;
    void *self;
    hr_env_episodes episodes;
    json_t *lent; // what the latest reply from poll points into
    hr_env_health health;
    hr_throttle failure_log;
    char last_failure[HR_ENV_REASON_SIZE];
    uint64_t logged[REASONS_REMEMBERED]; // hashes of the latest reasons
    size_t logged_count, max_output;
    bool given_up, wrapped;
};

int hr_env_sources(const hr_env_config *config) {
    return !!config->name + !!config->command + !!config->python + !!config->openenv +
           !!config->agent + !!config->mix;
}

static const hr_env_kind *choose_kind(const hr_env_config *config) {
    if (config->mcp)
        return &hr_env_mcp_kind;
    if (config->kind)
        return config->kind;
    if (config->mix)
        return &hr_env_mix_kind;

    if (config->command)
        return &hr_env_program_kind;
    if (config->python)
        return &hr_env_python_kind;

    if (config->openenv)
        return &hr_env_openenv_kind;

    return &hr_env_builtin_kind;
}

bool hr_env_open(hr_env **out, const hr_env_config *config, hr_error *err) {
    *out = NULL;
    if (hr_env_sources(config) != 1)
        return hr_reject(err,
                         "the config needs %sexactly one of env.name (such as calculator), "
                         "env.command (such as [python3, my_env.py]), env.python, env.openenv and "
                         "env.agent",
                         hr_env_sources(config) ? "" : "`data` with prompts and answers, or ");
    hr_env *env = calloc(1, sizeof *env);
    if (!env)
        return hr_no_memory(err);
    env->kind = choose_kind(config);
    env->max_output = config->max_output;
    env->wrapped = config->wrapped;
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

bool hr_env_reset(hr_env *env, const hr_env_start *start, hr_error *err) {
    int64_t id = start->id;
    if (id < 0 || id >= INT64_C(1) << 53)
        return hr_fail(err, "episode id %" PRId64 " is outside [0, 2^53)", id);
    if (hr_env_episodes_find(&env->episodes, id))
        return hr_fail(err, "episode %" PRId64 " was reset twice", id);
    hr_env_episode *episode = hr_env_episodes_add(&env->episodes, id);
    if (!episode)
        return hr_no_memory(err);
    episode->waiting = true;
    hr_env_start settled = *start;
    settled.seed &= INT32_MAX;
    if (start->group_size == 0) {
        settled.group = id;
        settled.group_size = 1;
    }
    if (env->kind->reset(env->self, episode, &settled))
        return true;
    forget(env, episode);
    return hr_no_memory(err);
}

bool hr_env_step(hr_env *env, int64_t id, const hr_env_turn *turn, hr_error *err) {
    hr_env_episode *episode = hr_env_episodes_find(&env->episodes, id);
    if (!episode)
        return hr_fail(err, "episode %" PRId64 " is not open", id);
    if (episode->reply.outcome == HR_ENV_FAILED)
        return true;
    if (episode->waiting || episode->reply.outcome == HR_ENV_REPLY)
        return hr_fail(err, "episode %" PRId64 " already has a request open", id);
    episode->waiting = episode->stepped = true;
    episode->last = turn->last;
    if (env->kind->step(env->self, episode, turn))
        return true;
    episode->waiting = false;
    return hr_no_memory(err);
}

// One fault often fails a whole group, or every group, with the same words.
static void log_failure(hr_env *env, const hr_env_episode *episode) {
    const char *reason = episode->reply.reason;
    uint64_t hash = XXH3_64bits(reason, strlen(reason));
    for (size_t i = 0; i < REASONS_REMEMBERED; i++) {
        if (env->logged[i] == hash) {
            env->failure_log.dropped++;
            return;
        }
    }
    if (!hr_throttle_admit(&env->failure_log))
        return;
    env->logged[env->logged_count++ % REASONS_REMEMBERED] = hash;
    hr_log("env: episode %" PRId64 " failed: %s", episode->id, reason);
}

static void end_episode(hr_env *env, hr_env_episode *episode) {
    if (episode->reply.outcome == HR_ENV_FAILED) {
        snprintf(env->last_failure, sizeof env->last_failure, "%s", episode->reply.reason);
        if (!env->wrapped)
            log_failure(env, episode);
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

void hr_env_explain(hr_env *env, hr_error *err) {
    if (env->kind->explain)
        env->kind->explain(env->self, err);
}

static bool give_up(hr_env *env, hr_error *err) {
    hr_error_set(err, HR_FAILURE,
                 "the environment always fails: %zu episodes in a row failed. The last one: %s",
                 env->health.failures, env->last_failure);
    hr_env_explain(env, err);
    return false;
}

static hr_env_episode *await_answer(hr_env *env, double max_wait) {
    hr_env_episode *episode = hr_env_episodes_answered(&env->episodes);
    double left = fmax(0, max_wait), until = hr_now() + left;
    while (!episode && left >= 0 && env->episodes.fatal.status == HR_OK) {
        env->kind->wait(env->self, fmin(left, LONGEST_WAIT));
        episode = hr_env_episodes_answered(&env->episodes);
        left = until - hr_now();
    }
    return episode;
}

static bool cut_tool_results(const hr_env *env, const json_t *messages) {
    for (size_t i = 0; env->max_output && i < json_array_size(messages); i++) {
        json_t *message = json_array_get(messages, i);
        if (strcmp(hr_json_string_at(message, "role"), "tool") == 0 &&
            !hr_tool_cut_content(message, env->max_output))
            return false;
    }
    return true;
}

bool hr_env_poll(hr_env *env, double max_wait, hr_env_reply *reply, hr_error *err) {
    *reply = (hr_env_reply){.outcome = HR_ENV_NOTHING};
    json_decref(env->lent);
    env->lent = NULL;
    if (env->given_up)
        return give_up(env, err);
    hr_env_episode *episode = await_answer(env, max_wait);
    if (env->episodes.fatal.status != HR_OK) {
        *err = env->episodes.fatal;
        return false;
    }
    if (!episode)
        return true;
    if (episode->stepped && !cut_tool_results(env, episode->reply.messages))
        return hr_no_memory(err);
    *reply = episode->reply;
    env->lent = episode->owner;
    episode->owner = NULL;
    if (reply->outcome == HR_ENV_FAILED || reply->done)
        end_episode(env, episode);
    else
        episode->reply = (hr_env_reply){.outcome = HR_ENV_NOTHING};
    return true;
}
