#include "base/log.h"
#include "task/agent/agent.h"
#include "task/agent/policy.h"

#include <stdlib.h>

// Smaller batches pay more for reading the weights, and larger ones gain nothing.
enum { LEAST_AUTO_BUCKET = 768, BUCKET_MULTIPLE = 256 };

typedef struct {
    const hr_run_config *config;
    hr_team *team;
    hr_model *model;
    hr_adapter *adapter;
    hr_policy_plan plan;
    hr_policy *policy;
    hr_episode_group *groups;
} agent_learner;

static size_t policy_bytes(const agent_learner *self) {
    return hr_policy_bytes(self->model, self->adapter, self->plan, hr_team_threads(self->team));
}

static bool open_learner(void **out, const hr_run_config *config, hr_team *team, size_t *bytes,
                         hr_error *err) {
    const hr_agent_settings *settings = hr_agent_settings_of(config);
    agent_learner *self = *out = calloc(1, sizeof *self);
    if (!self)
        return hr_no_memory(err);
    *self = (agent_learner){.config = config, .team = team};
    int length;
    if (!hr_agent_open_base(&self->model, settings, settings->lora_rank > 0, err) ||
        !hr_pass_check_trains(self->model, err) ||
        !hr_agent_max_length(settings, self->model, &length, err) ||
        !hr_agent_adapter(&self->adapter, settings, self->model, err))
        return false;
    if (settings->bucket && settings->bucket < length)
        return hr_reject(err,
                         "learn.bucket is %d, but must hold an episode of rollout.max_length, %d",
                         (int)settings->bucket, length);
    self->plan.bucket = settings->bucket
                            ? (int)settings->bucket
                            : hr_max(LEAST_AUTO_BUCKET, hr_round_up(length, BUCKET_MULTIPLE));
    if (policy_bytes(self) > hr_memory_available() / 3) {
        self->plan.recompute = true;
        hr_log("memory is short, so activations are computed again for the backward pass");
    }
    *bytes = self->model->weights.size + (self->adapter ? self->adapter->weights.size : 0) +
             policy_bytes(self);
    return true;
}

static bool load(void *learner, hr_error *err) {
    agent_learner *self = learner;
    self->groups = calloc((size_t)self->config->batch, sizeof *self->groups);
    if (!self->groups)
        return hr_no_memory(err);
    if (self->adapter) {
        if (!hr_weights_allocate(&self->adapter->weights, err))
            return false;
        hr_adapter_randomize(self->adapter, (uint64_t)self->config->seed);
    }
    self->model->writable = !self->adapter;
    return hr_model_load(self->model, self->team, err) &&
           hr_policy_open(&self->policy, self->model, self->adapter, self->plan, self->team, err);
}

static void close_learner(void *learner) {
    agent_learner *self = learner;
    free(self->groups);
    hr_policy_close(self->policy);
    hr_adapter_close(self->adapter);
    hr_model_close(self->model);
    free(self);
}

static hr_weights *parameters(void *learner) {
    agent_learner *self = learner;
    return self->adapter ? &self->adapter->weights : &self->model->weights;
}

static json_t *identity(void *learner) {
    const agent_learner *self = learner;
    return hr_agent_identity(self->model, self->adapter);
}

static hr_type published_type(void *learner) {
    const agent_learner *self = learner;
    hr_type rollout = hr_agent_rollout_type(hr_agent_settings_of(self->config));
    return self->adapter || rollout == HR_F32 ? HR_F32 : HR_BF16;
}

// Episodes stored before rollout.max_length was lowered may not fit the planned bucket.
static bool fit_bucket(agent_learner *self, size_t count, hr_error *err) {
    size_t longest = 0;
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < self->groups[i].count; j++)
            if (self->groups[i].episodes[j].trace.length > longest)
                longest = self->groups[i].episodes[j].trace.length;
    if (longest <= (size_t)self->plan.bucket || longest > (size_t)self->model->config.context)
        return true;
    self->plan = (hr_policy_plan){hr_round_up((int)longest, BUCKET_MULTIPLE), .recompute = true};
    hr_policy_close(self->policy);
    return hr_policy_open(&self->policy, self->model, self->adapter, self->plan, self->team, err);
}

static bool report(json_t *metrics, const hr_policy_stats *stats, hr_error *err) {
    json_t *own =
        json_pack("{s:o,s:o,s:o,s:o,s:I,s:I,s:I}", "loss", hr_json_float((float)stats->loss),
                  "batch_reward", hr_json_float((float)stats->reward_mean), "importance_weight",
                  hr_json_float((float)stats->weight_mean), "capped_share",
                  hr_json_float((float)stats->capped_share), "tokens", (json_int_t)stats->tokens,
                  "trained_tokens", (json_int_t)stats->trained_tokens, "computed_tokens",
                  (json_int_t)stats->rows);
    bool ok = json_object_update(metrics, own) == 0 || hr_no_memory(err);
    json_decref(own);
    return ok;
}

static bool compute(void *learner, const hr_stored_group *groups, size_t count, float *gradient,
                    json_t *metrics, hr_error *err) {
    agent_learner *self = learner;
    hr_policy_stats stats;
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = hr_episode_group_decode(&self->groups[i], groups[i].record.data, groups[i].record.size,
                                     err);
    ok = ok && fit_bucket(self, count, err) &&
         hr_policy_gradient(self->policy, self->groups, count, gradient, &stats, err) &&
         report(metrics, &stats, err);
    for (size_t i = 0; i < count; i++) {
        hr_episode_group_free(&self->groups[i]);
        self->groups[i] = (hr_episode_group){0};
    }
    return ok;
}

const hr_learner_calls hr_agent_learner = {
    open_learner, load, close_learner, parameters, identity, compute, published_type,
};
