#include "task/agent/agent.h"
#include "task/agent/arrays.h"

#include <stdlib.h>

typedef struct {
    const hr_run_config *config;
    hr_method method;
    hr_trainee trainee;
    hr_critic critic;
    hr_policy *policy;
    hr_episode_group *groups; // of the batch, through all its updates
} agent_learner;

static bool open_learner(void **out, const hr_run_config *config, hr_team *team, size_t *bytes,
                         hr_error *err) {
    agent_learner *self = *out = calloc(1, sizeof *self);
    if (!self)
        return hr_no_memory(err);
    self->config = config;
    if (!hr_method_resolve(&self->method, config, err))
        return false;
    hr_method_warn_of_idle_keys(&self->method, config);
    hr_trainee_needs needs = {.base = hr_agent_rollout_type(hr_agent_settings_of(config)),
                              .sequences = 1,
                              .reference = self->method.kl_coef > 0};
    if (!hr_trainee_open(&self->trainee, config, &needs, team, bytes, err))
        return false;
    self->method.max_length = self->trainee.max_length;
    if (config->outside)
        return hr_agent_check_outside(&self->trainee, &self->method, err);
    return !hr_method_has_critic(&self->method) ||
           hr_critic_open(&self->critic, &self->trainee, err);
}

static bool load(void *learner, hr_error *err) {
    agent_learner *self = learner;
    self->groups = calloc((size_t)self->config->batch, sizeof *self->groups);
    return (self->groups || hr_no_memory(err)) && hr_trainee_load(&self->trainee, err) &&
           (!hr_method_has_critic(&self->method) || hr_critic_load(&self->critic, err)) &&
           hr_policy_open(&self->policy, &self->method, &self->trainee, &self->critic, err);
}

static void free_groups(agent_learner *self) {
    for (int64_t i = 0; self->groups && i < self->config->batch; i++) {
        hr_episode_group_free(&self->groups[i]);
        self->groups[i] = (hr_episode_group){0};
    }
}

static void close_learner(void *learner) {
    agent_learner *self = learner;
    free_groups(self);
    free(self->groups);
    hr_policy_close(self->policy);
    hr_trainee_close(&self->trainee);
    hr_critic_close(&self->critic);
    free(self);
}

static hr_weights *parameters(void *learner) {
    agent_learner *self = learner;
    return hr_method_has_critic(&self->method) ? &self->critic.parameters
                                               : hr_trainee_parameters(&self->trainee);
}

static json_t *identity(void *learner) {
    const agent_learner *self = learner;
    json_t *fixed = hr_trainee_identity(&self->trainee);
    json_object_set_new(fixed, "learn.algorithm",
                        json_sprintf("one %s a value head",
                                     hr_method_has_critic(&self->method) ? "with" : "without"));
    return fixed;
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
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < self->groups[i].count; j++) {
            const hr_episode *episode = &self->groups[i].episodes[j];
            for (size_t k = 0; k <= episode->branch_count; k++)
                if (hr_episode_trace(episode, k)->length > longest)
                    longest = hr_episode_trace(episode, k)->length;
        }
    }
    return longest <= (size_t)self->trainee.plan.rows ||
           longest > (size_t)self->trainee.model->config.context ||
           hr_trainee_open_passes(&self->trainee, (int)longest, HR_PASS_TRAIN_RECOMPUTE, err);
}

static bool take_batch(agent_learner *self, const hr_stored_group *groups, size_t count,
                       hr_error *err) {
    free_groups(self);
    for (size_t i = 0; i < count; i++)
        if (!hr_episode_group_decode(&self->groups[i], groups[i].record.data, groups[i].record.size,
                                     err))
            return hr_fail_in(err, "%s", self->config->run);
    return (self->config->outside || fit_bucket(self, count, err)) &&
           hr_policy_take(self->policy, self->groups, count, err);
}

static bool compute(void *learner, const hr_stored_group *groups, size_t count, int update,
                    float *gradient, json_t *metrics, hr_error *err) {
    agent_learner *self = learner;
    hr_policy_stats stats;
    return (update > 0 || take_batch(self, groups, count, err)) &&
           hr_policy_gradient(self->policy, gradient, &stats, metrics, err);
}

static json_t *describe(void *learner) {
    const agent_learner *self = learner;
    return hr_agent_describe_model(&self->trainee, &self->method);
}

static bool pack(void *learner, const hr_stored_group *groups, const hr_draw *draws, int lanes,
                 hr_arrays *arrays, json_t *metrics, hr_error *err) {
    (void)draws;
    agent_learner *self = learner;
    return take_batch(self, groups, (size_t)self->config->batch, err) &&
           hr_policy_pack(self->policy, lanes, (int)hr_lm_settings_of(self->config)->bucket, arrays,
                          metrics, err);
}

const hr_outside_calls hr_agent_outside = {describe, pack};

const hr_learner_calls hr_agent_learner = {
    open_learner, load,    close_learner,  parameters,
    identity,     compute, published_type, starts_untrained,
};
