#include "task/agent/agent.h"
#include "task/agent/policy.h"

#include <stdlib.h>

typedef struct {
    const hr_run_config *config;
    hr_trainee trainee;
    hr_policy *policy;
    hr_episode_group *groups;
} agent_learner;

static bool open_learner(void **out, const hr_run_config *config, hr_team *team, size_t *bytes,
                         hr_error *err) {
    agent_learner *self = *out = calloc(1, sizeof *self);
    if (!self)
        return hr_no_memory(err);
    self->config = config;
    hr_trainee_needs needs = {.base = hr_agent_rollout_type(hr_agent_settings_of(config)),
                              .sequences = 1};
    return hr_trainee_open(&self->trainee, config, &needs, team, bytes, err);
}

static bool load(void *learner, hr_error *err) {
    agent_learner *self = learner;
    self->groups = calloc((size_t)self->config->batch, sizeof *self->groups);
    return (self->groups || hr_no_memory(err)) && hr_trainee_load(&self->trainee, err) &&
           hr_policy_open(&self->policy, &self->trainee, err);
}

static void close_learner(void *learner) {
    agent_learner *self = learner;
    free(self->groups);
    hr_policy_close(self->policy);
    hr_trainee_close(&self->trainee);
    free(self);
}

static hr_weights *parameters(void *learner) {
    return hr_trainee_parameters(&((agent_learner *)learner)->trainee);
}

static json_t *identity(void *learner) {
    const agent_learner *self = learner;
    return hr_lm_identity(self->trainee.model, self->trainee.adapter);
}

static bool starts_untrained(void *learner) {
    return !hr_lm_settings_of(((agent_learner *)learner)->config)->adapter;
}

static hr_type published_type(void *learner) {
    const agent_learner *self = learner;
    hr_type rollout = hr_agent_rollout_type(hr_agent_settings_of(self->config));
    return self->trainee.adapter || rollout == HR_F32 ? HR_F32 : HR_BF16;
}

// Episodes stored before rollout.max_length was lowered may not fit the planned bucket.
static bool fit_bucket(agent_learner *self, size_t count, hr_error *err) {
    size_t longest = 0;
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < self->groups[i].count; j++)
            if (self->groups[i].episodes[j].trace.length > longest)
                longest = self->groups[i].episodes[j].trace.length;
    return longest <= (size_t)self->trainee.plan.rows ||
           longest > (size_t)self->trainee.model->config.context ||
           hr_trainee_open_passes(&self->trainee, (int)longest, HR_PASS_TRAIN_RECOMPUTE, err);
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

static bool compute(void *learner, const hr_stored_group *groups, size_t count, int update,
                    float *gradient, json_t *metrics, hr_error *err) {
    (void)update;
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
    open_learner, load,    close_learner,  parameters,
    identity,     compute, published_type, starts_untrained,
};
