// usage: sleeping_task audit|train CONFIG [key=value...]
// A task whose roles sleep instead of computing, so that a prediction can be compared with a run on
// a busy machine. Its environment is the calculator, for the sake of its delays.
#include "base/clock.h"
#include "base/log.h"
#include "base/random.h"
#include "kernel/kernel.h"
#include "run/audit.h"
#include "run/probe.h"
#include "run/status.h"
#include "run/task.h"
#include "run/train.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { GROUP_SIZE = 8, MOST_GENERATING = 64, MOST_PLAYING = 1024, MOST_EPISODES = 1 << 16 };

typedef struct {
    const json_t *env_options;
    double timeout, step_s, decode_s, row_s, signal, audit_s;
    int64_t tokens;
} sleep_settings;

#define FIELD(name) offsetof(sleep_settings, name)

static const hr_setting rows[] = {
    {"env.options", HR_SETTING_MAP, FIELD(env_options), .fallback = NULL},
    {"env.timeout", HR_SETTING_REAL, FIELD(timeout), .fallback = "60"},
    {"sleep.step", HR_SETTING_REAL, FIELD(step_s), .fallback = "0.3"},
    {"sleep.decode", HR_SETTING_REAL, FIELD(decode_s), .fallback = "0.004"},
    {"sleep.row", HR_SETTING_REAL, FIELD(row_s), .fallback = "0.0005"},
    {"sleep.tokens", HR_SETTING_INT, FIELD(tokens), .fallback = "6"},
    {"sleep.signal", HR_SETTING_REAL, FIELD(signal), .fallback = "1"},
    {"sleep.audit", HR_SETTING_REAL, FIELD(audit_s), .fallback = "4"},
};

static atomic_int roles_at_work;

// In one pool, the roles go at half speed while both work. What a sleep overshoots is made up
// later.
static void work(const hr_run_config *config, double seconds) {
    bool shared = !config->actor_threads && !config->learner_threads;
    static _Thread_local double overshoot_s;
    atomic_fetch_add(&roles_at_work, 1);
    seconds -= overshoot_s;
    while (seconds > 0) {
        double start = hr_now(), slowness = shared ? atomic_load(&roles_at_work) : 1;
        hr_sleep(fmin(0.01, seconds * slowness));
        seconds -= (hr_now() - start) / slowness;
    }
    overshoot_s = -seconds;
    atomic_fetch_sub(&roles_at_work, 1);
}

typedef struct {
    int64_t id, version;
    int unfinished;
} sleeping_group;

typedef struct {
    int turns;
    int64_t tokens_left;
} sleeping_episode;

typedef struct {
    const hr_run_config *config;
    const sleep_settings *settings;
    hr_weights parameters;
    hr_env *env;
    hr_probe *probe;
    int64_t version, started; // the second in episodes
    int playing, generating, just_started;
    sleeping_group groups[MOST_EPISODES / GROUP_SIZE];
    sleeping_episode episodes[MOST_EPISODES];
} role;

static bool open_role(void **out, const hr_run_config *config, hr_team *team, size_t *bytes,
                      hr_error *err) {
    (void)team;
    role *self = *out = calloc(1, sizeof *self);
    if (!self)
        return hr_no_memory(err);
    self->config = config;
    self->settings = config->task_settings;
    *bytes = sizeof *self;
    return true;
}

static void close_role(void *opaque) {
    role *self = opaque;
    hr_env_close(self->env);
    hr_weights_free(&self->parameters);
    free(self);
}

static bool open_learner(void **out, const hr_run_config *config, hr_team *team, size_t *bytes,
                         hr_error *err) {
    if (!open_role(out, config, team, bytes, err))
        return false;
    hr_weights *weights = &((role *)*out)->parameters;
    hr_weights_add(weights, (hr_tensor){.type = HR_F32, .cols = 16}, "unused");
    return hr_weights_allocate(weights, err);
}

static hr_type published_type(void *opaque) {
    (void)opaque;
    return HR_F32;
}

static bool starts_untrained(void *opaque) {
    (void)opaque;
    return true;
}

static bool load_role(void *opaque, hr_error *err) {
    (void)opaque, (void)err;
    return true;
}

static hr_weights *parameters(void *opaque) {
    return &((role *)opaque)->parameters;
}

static json_t *identity(void *opaque) {
    (void)opaque;
    return json_object();
}

static bool compute(void *opaque, const hr_stored_group *groups, size_t count, int update,
                    float *gradient, json_t *metrics, hr_error *err) {
    (void)groups, (void)count, (void)update;
    const role *self = opaque;
    *gradient = 0;
    work(self->config, self->settings->step_s);
    return json_object_set_new(metrics, "loss", json_real(0)) == 0 || hr_no_memory(err);
}

static bool open_actor(void **out, const hr_run_config *config, hr_team *team, size_t *bytes,
                       hr_error *err) {
    if (!open_role(out, config, team, bytes, err))
        return false;
    role *self = *out;
    hr_env_config env = {.name = "calculator",
                         .options = self->settings->env_options,
                         .timeout = self->settings->timeout};
    if (!hr_env_open(&self->env, &env, err))
        return false;
    self->probe = hr_probe_attach(self->env, (hr_probe_room){MOST_PLAYING, MOST_GENERATING, false});
    return true;
}

static bool set_weights(void *opaque, const hr_buf *weights, int64_t step, hr_error *err) {
    (void)weights, (void)err;
    ((role *)opaque)->version = step;
    return true;
}

static bool has_room(void *opaque) {
    const role *self = opaque;
    return self->playing + GROUP_SIZE <= MOST_PLAYING &&
           self->generating + self->just_started < MOST_GENERATING;
}

static bool start(void *opaque, int64_t id, hr_error *err) {
    role *self = opaque;
    if (self->started == MOST_EPISODES)
        return hr_fail(err, "the run is too long for this tool");
    uint64_t seed = hr_random_key((uint64_t)self->config->seed, (uint64_t)id);
    self->groups[self->started / GROUP_SIZE] = (sleeping_group){id, self->version, GROUP_SIZE};
    for (int i = 0; i < GROUP_SIZE; i++, self->playing++, self->just_started++) {
        hr_probe_reset(self->probe, &(hr_env_start){.seed = seed});
        if (!hr_env_reset(
                self->env,
                &(hr_env_start){.id = self->started++, .seed = seed, .split = HR_SPLIT_TRAIN}, err))
            return false;
    }
    return true;
}

static void take_reply(role *self, const hr_env_reply *reply) {
    hr_probe_reply(self->probe, reply->id);
    if (reply->done || reply->outcome == HR_ENV_FAILED) {
        self->groups[reply->id / GROUP_SIZE].unfinished--;
        self->playing--;
    } else {
        self->episodes[reply->id].tokens_left = self->settings->tokens;
        self->generating++;
    }
}

// A call of the tool, and then the answer.
static bool end_turn(role *self, int64_t id, hr_error *err) {
    json_t *message = json_pack("{s:s,s:s,s:o*}", "role", "assistant", "content", "", "tool_calls",
                                self->episodes[id].turns++ ? NULL : json_pack("[{}]"));
    self->generating--;
    hr_probe_step(self->probe, id, message, "stop", false);
    bool ok = hr_env_step(self->env, id,
                          &(hr_env_turn){.message = message, .finish_reason = "stop"}, err);
    json_decref(message);
    return ok;
}

static bool advance(void *opaque, double max_wait, bool *worked, hr_error *err) {
    role *self = opaque;
    self->just_started = 0;
    hr_env_reply reply;
    for (*worked = false;; *worked = true) {
        if (!hr_env_poll(self->env, *worked ? 0 : max_wait, &reply, err))
            return false;
        if (reply.outcome == HR_ENV_NOTHING)
            break;
        take_reply(self, &reply);
    }
    if (self->generating == 0)
        return true;
    *worked = true;
    work(self->config, self->settings->decode_s + self->generating * self->settings->row_s);
    for (int64_t id = 0; id < self->started; id++)
        if (self->episodes[id].tokens_left > 0 && --self->episodes[id].tokens_left == 0 &&
            !end_turn(self, id, err))
            return false;
    return true;
}

static bool collect(void *opaque, hr_group_header *header, hr_buf *record, bool *finished,
                    hr_error *err) {
    role *self = opaque;
    *finished = false;
    for (int64_t i = 0; !*finished && i < self->started / GROUP_SIZE; i++) {
        sleeping_group *group = &self->groups[i];
        *finished = group->unfinished == 0;
        // Evenly spread, so that a few groups show the share.
        bool usable = fmod((double)group->id * (M_SQRT2 - 1), 1) < self->settings->signal;
        *header = (hr_group_header){.id = group->id,
                                    .episodes = GROUP_SIZE,
                                    .verdict = usable ? HR_VERDICT_USABLE : HR_VERDICT_NO_SIGNAL,
                                    .oldest_version = group->version};
        group->unfinished -= *finished;
    }
    hr_buf_putc(record, 0);
    return hr_buf_check(record, err);
}

static int64_t group_size(const hr_run_config *config) {
    (void)config;
    return GROUP_SIZE;
}

static const hr_learner_calls learner_calls = {.open = open_learner,
                                               .load = load_role,
                                               .close = close_role,
                                               .parameters = parameters,
                                               .identity = identity,
                                               .compute = compute,
                                               .published_type = published_type,
                                               .starts_untrained = starts_untrained};
static const hr_actor_calls actor_calls = {.open = open_actor,
                                           .load = load_role,
                                           .close = close_role,
                                           .set_weights = set_weights,
                                           .has_room = has_room,
                                           .start = start,
                                           .advance = advance,
                                           .collect = collect};
static const hr_setting_rows setting_rows = {rows, HR_COUNT(rows)};
static const hr_task task = {.name = "agent",
                             .settings = {&setting_rows},
                             .settings_size = sizeof(sleep_settings),
                             .learner = &learner_calls,
                             .actor = &actor_calls,
                             .group_size = group_size};
static const hr_task *const tasks[] = {&task, NULL};

static void ignore_start(void) {
}

static bool run(const char *command, hr_run_config *config, json_t **result, hr_error *err) {
    static atomic_bool stop;
    if (strcmp(command, "audit") == 0) {
        const sleep_settings *settings = config->task_settings;
        hr_audit_options options = {2, settings->audit_s, NAN, NAN, ignore_start, &stop};
        return hr_audit(config, &options, result, err);
    }
    hr_train_options options = {.threads = 2, .on_start = ignore_start, .stop = &stop};
    return hr_train(config, &options, err) && hr_run_status(config->run, result, err);
}

int main(int argc, const char **argv) {
    hr_run_config config = {0};
    hr_error err;
    json_t *result = NULL;
    bool ok = (argc >= 3 || hr_reject(&err, "usage: sleeping_task audit|train CONFIG")) &&
              hr_kernels_init(&err) &&
              hr_run_config_open(&config, argv[2], argv + 3, (size_t)argc - 3, tasks, &err) &&
              run(argv[1], &config, &result, &err);
    hr_run_config_close(&config);
    if (ok)
        json_dumpf(result, stdout, 0);
    else
        hr_log("error: %s", err.message);
    json_decref(result);
    return ok ? 0 : (int)err.status;
}
