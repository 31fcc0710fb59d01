// policy_gradient REQUEST.json: writes one step's gradient as safetensors, and prints its figures.
//
// The request has model, quant, adapter (optional), bucket, recompute, threads, output and groups.
// A group is {temperature, episodes}, and an episode {tokens, mask, logprobs, reward, failed}.
#include "base/log.h"
#include "kernel/kernel.h"
#include "task/agent/policy.h"

#include <stdio.h>
#include <stdlib.h>

enum { MAX_GROUPS = 8, MAX_EPISODES = 16, MAX_TOKENS = 1024 };

static struct {
    hr_episode episodes[MAX_EPISODES];
    int32_t tokens[MAX_EPISODES][MAX_TOKENS];
    uint8_t mask[MAX_EPISODES][MAX_TOKENS];
    float logprobs[MAX_EPISODES][MAX_TOKENS];
} storage[MAX_GROUPS];

typedef struct {
    hr_episode_group groups[MAX_GROUPS];
    size_t count;
    hr_pool *pool;
    hr_trainee trainee;
    hr_policy *policy;
    float *gradient;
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
    }
    return true;
}

static hr_type type_named(const char *name) {
    for (int type = 0; name && type < HR_TYPE_COUNT; type++)
        if (strcmp(name, hr_types[type].name) == 0)
            return (hr_type)type;
    return HR_F32;
}

static bool open_step(step *self, const json_t *request, hr_error *err) {
    const char *adapter = hr_json_string_at(request, "adapter");
    hr_pass_mode mode = json_is_true(json_object_get(request, "recompute"))
                            ? HR_PASS_TRAIN_RECOMPUTE
                            : HR_PASS_TRAIN;
    if (!hr_pool_open(&self->pool, (int)number(request, "threads"), -1, err))
        return false;
    hr_team *team = self->trainee.team = hr_pool_team(self->pool, 0);
    return hr_model_open(&self->trainee.model, hr_json_string_at(request, "model"),
                         type_named(hr_json_string_at(request, "quant")), err) &&
           hr_model_load(self->trainee.model, team, err) &&
           (!adapter ||
            hr_adapter_load(&self->trainee.adapter, self->trainee.model, adapter, team, err)) &&
           hr_trainee_open_passes(&self->trainee, (int)number(request, "bucket"), mode, err) &&
           hr_policy_open(&self->policy, &self->trainee, err);
}

static bool run_step(step *self, const char *output, hr_error *err) {
    const hr_weights *trained = hr_trainee_parameters(&self->trainee);
    self->gradient = aligned_alloc(64, trained->size);
    if (!self->gradient)
        return hr_no_memory(err);
    memset(self->gradient, 0, trained->size);
    hr_policy_stats stats;
    if (!hr_policy_gradient(self->policy, self->groups, self->count, self->gradient, &stats, err) ||
        !hr_weights_save(trained, self->gradient, &(hr_write_options){.type = HR_F32}, output, err))
        return false;
    printf("{\"loss\": %.9g, \"weight_mean\": %.9g, \"capped_share\": %.9g, "
           "\"trained_tokens\": %d, \"tokens\": %d, \"rows\": %d, \"batches\": %d}\n",
           stats.loss, stats.weight_mean, stats.capped_share, (int)stats.trained_tokens,
           (int)stats.tokens, (int)stats.rows, (int)stats.batches);
    return true;
}

int main(int argc, char **argv) {
    step self = {0};
    json_t *request = NULL;
    hr_error err;
    bool ok = (argc == 2 || hr_reject(&err, "usage: policy_gradient REQUEST.json")) &&
              hr_kernels_init(&err) && hr_json_load(argv[1], &request, &err) &&
              read_groups(&self, json_object_get(request, "groups"), &err) &&
              open_step(&self, request, &err) &&
              run_step(&self, hr_json_string_at(request, "output"), &err);
    if (!ok)
        hr_log("%s", err.message);
    free(self.gradient);
    hr_policy_close(self.policy);
    hr_trainee_close(&self.trainee);
    hr_pool_close(self.pool);
    json_decref(request);
    return ok ? 0 : (int)err.status;
}
