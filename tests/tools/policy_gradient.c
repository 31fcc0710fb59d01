// policy_gradient REQUEST.json: writes one step's gradient as safetensors, and prints its figures.
//
// The request has model, quant, adapter (optional), bucket, recompute, threads, output and groups.
// A group is {temperature, episodes}, and an episode {tokens, mask, logprobs, reward, failed}.
// One marked `branch` is a further sequence of the episode before it.
//
// `settings` may list overrides of a config, such as learn.algorithm=ppo. `weights` may list files
// of all that trains, to load before each update; the result is that of the last. `reference` is
// the model of a KL term, and `balance` the coefficient of a mixture's balancing loss.
#include "base/log.h"
#include "kernel/kernel.h"
#include "task/agent/agent.h"
#include "task/agent/policy.h"

#include <stdio.h>
#include <stdlib.h>

enum { MAX_GROUPS = 8, MAX_EPISODES = 16, MAX_TOKENS = 1024, MAX_SETTINGS = 32 };

static struct {
    hr_episode episodes[MAX_EPISODES];
    hr_branch branches[MAX_EPISODES];
    int32_t tokens[MAX_EPISODES][MAX_TOKENS];
    uint8_t mask[MAX_EPISODES][MAX_TOKENS];
    float logprobs[MAX_EPISODES][MAX_TOKENS];
} storage[MAX_GROUPS];

typedef struct {
    hr_episode_group groups[MAX_GROUPS];
    size_t count;
    hr_pool *pool;
    hr_method method;
    hr_trainee trainee;
    hr_critic critic;
    hr_policy *policy;
    float *gradient;
    json_t *metrics;
} step;

static double number(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

static double item(const json_t *object, const char *key, size_t index) {
    return json_number_value(json_array_get(json_object_get(object, key), index));
}

static bool read_episode(const json_t *json, size_t group, size_t index, hr_error *err) {
    size_t length = json_array_size(json_object_get(json, "tokens"));
    if (index >= MAX_EPISODES || length > MAX_TOKENS)
        return hr_reject(err, "group %zu is too large for this tool", group);
    for (size_t i = 0; i < length; i++) {
        storage[group].tokens[index][i] = (int32_t)item(json, "tokens", i);
        storage[group].mask[index][i] = (uint8_t)item(json, "mask", i);
        storage[group].logprobs[index][i] = (float)item(json, "logprobs", i);
    }
    storage[group].episodes[index] =
        (hr_episode){.id = (int64_t)(group * MAX_EPISODES + index),
                     .trace = {.length = length,
                               .tokens = storage[group].tokens[index],
                               .mask = storage[group].mask[index],
                               .logprobs = storage[group].logprobs[index]},
                     .reward = number(json, "reward"),
                     .failed = json_is_true(json_object_get(json, "failed"))};
    return true;
}

static void join_branches(hr_episode_group *group, const json_t *given, hr_branch *branches) {
    size_t kept = 0;
    for (size_t i = 0; i < group->count; i++) {
        if (kept > 0 && json_is_true(json_object_get(json_array_get(given, i), "branch"))) {
            branches[i].trace = group->episodes[i].trace;
            group->episodes[kept - 1].branch_count++;
        } else {
            group->episodes[kept] = group->episodes[i];
            group->episodes[kept++].branches = &branches[i + 1];
        }
    }
    group->count = kept;
}

static bool read_groups(step *self, const json_t *groups, hr_error *err) {
    self->count = json_array_size(groups);
    if (self->count > MAX_GROUPS)
        return hr_reject(err, "there are too many groups for this tool");
    for (size_t i = 0; i < self->count; i++) {
        const json_t *group = json_array_get(groups, i);
        const json_t *episodes = json_object_get(group, "episodes");
        self->groups[i] = (hr_episode_group){.id = (int64_t)i,
                                             .temperature = number(group, "temperature"),
                                             .count = json_array_size(episodes),
                                             .episodes = storage[i].episodes};
        for (size_t j = 0; j < self->groups[i].count; j++)
            if (!read_episode(json_array_get(episodes, j), i, j, err))
                return false;
        join_branches(&self->groups[i], episodes, storage[i].branches);
    }
    return true;
}

static hr_type type_named(const char *name) {
    for (int type = 0; name && type < HR_TYPE_COUNT; type++)
        if (strcmp(name, hr_types[type].name) == 0)
            return (hr_type)type;
    return HR_F32;
}

static bool read_method(hr_method *method, const json_t *settings, hr_error *err) {
    static const hr_task *const tasks[] = {&hr_agent_task, NULL};
    const char *overrides[MAX_SETTINGS] = {"model=unused", "rollout.max_length=1024"};
    size_t count = 2;
    for (size_t i = 0; i < json_array_size(settings) && count < MAX_SETTINGS; i++)
        overrides[count++] = json_string_value(json_array_get(settings, i));
    hr_run_config config;
    bool ok = hr_run_config_open(&config, "/dev/null", overrides, count, tasks, err) &&
              hr_method_resolve(method, &config, err);
    if (ok)
        method->max_length = hr_lm_settings_of(&config)->max_length;
    hr_run_config_close(&config);
    return ok;
}

static bool load_model(hr_model **out, const json_t *request, const char *key, hr_team *team,
                       hr_error *err) {
    return hr_model_open(out, hr_json_string_at(request, key),
                         type_named(hr_json_string_at(request, "quant")), err) &&
           hr_model_load(*out, team, err);
}

static bool open_step(step *self, const json_t *request, hr_error *err) {
    const char *adapter = hr_json_string_at(request, "adapter");
    hr_trainee *trainee = &self->trainee;
    hr_pass_mode mode = json_is_true(json_object_get(request, "recompute"))
                            ? HR_PASS_TRAIN_RECOMPUTE
                            : HR_PASS_TRAIN;
    if (!hr_pool_open(&self->pool, (int)number(request, "threads"), -1, err))
        return false;
    hr_team *team = trainee->team = hr_pool_team(self->pool, 0);
    trainee->balance.coefficient = number(request, "balance");
    return read_method(&self->method, json_object_get(request, "settings"), err) &&
           load_model(&trainee->model, request, "model", team, err) &&
           (self->method.kl_coef == 0 ||
            load_model(&trainee->frozen.model, request, "reference", team, err)) &&
           (!adapter || hr_adapter_load(&trainee->adapter, trainee->model, adapter, team, err)) &&
           hr_trainee_open_passes(trainee, (int)number(request, "bucket"), mode, err) &&
           (!hr_method_has_critic(&self->method) ||
            (hr_critic_open(&self->critic, trainee, err) && hr_critic_load(&self->critic, err))) &&
           hr_policy_open(&self->policy, &self->method, trainee, &self->critic, err);
}

static bool read_weights(hr_weights *trained, const char *path, hr_team *team, hr_error *err) {
    hr_safetensors *file;
    bool ok = hr_safetensors_open(&file, path, err) &&
              hr_weights_read(trained, trained->data, file, team, err);
    hr_safetensors_close(file);
    return ok;
}

static void print_figures(json_t *metrics, const hr_policy_stats *stats) {
    json_object_update_new(
        metrics, json_pack("{s:o,s:I,s:I}", "weight_mean", hr_json_number(stats->weight), "rows",
                           (json_int_t)stats->rows, "batches", (json_int_t)stats->batches));
    json_dumpf(metrics, stdout, 0);
}

static bool run_step(step *self, const json_t *request, hr_error *err) {
    hr_weights *trained = hr_method_has_critic(&self->method)
                              ? &self->critic.parameters
                              : hr_trainee_parameters(&self->trainee);
    self->gradient = aligned_alloc(64, trained->size);
    if (!self->gradient)
        return hr_no_memory(err);
    if (!hr_policy_take(self->policy, self->groups, self->count, err))
        return false;
    const json_t *files = json_object_get(request, "weights");
    hr_policy_stats stats;
    for (size_t update = 0; update == 0 || update < json_array_size(files); update++) {
        const char *path = json_string_value(json_array_get(files, update));
        memset(self->gradient, 0, trained->size);
        if ((path && !read_weights(trained, path, self->trainee.team, err)) ||
            !hr_policy_gradient(self->policy, self->gradient, &stats, self->metrics, err))
            return false;
    }
    print_figures(self->metrics, &stats);
    return hr_weights_save(trained, self->gradient, &(hr_write_options){.type = HR_F32},
                           hr_json_string_at(request, "output"), err);
}

int main(int argc, char **argv) {
    step self = {.metrics = json_object()};
    json_t *request = NULL;
    hr_error err = {0};
    bool ok = (argc == 2 || hr_reject(&err, "usage: policy_gradient REQUEST.json")) &&
              hr_kernels_init(&err) && hr_json_load(argv[1], &request, &err) &&
              read_groups(&self, json_object_get(request, "groups"), &err) &&
              open_step(&self, request, &err) && run_step(&self, request, &err);
    if (!ok)
        hr_log("%s", err.message);
    free(self.gradient);
    hr_policy_close(self.policy);
    hr_trainee_close(&self.trainee);
    hr_critic_close(&self.critic);
    hr_pool_close(self.pool);
    json_decref(self.metrics);
    json_decref(request);
    return ok ? 0 : (int)err.status;
}
