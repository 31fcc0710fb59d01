// The `agent` task: a language model plays episodes against an environment.
#ifndef HR_TASK_AGENT_AGENT_H
#define HR_TASK_AGENT_AGENT_H

#include "task/agent/method.h"
#include "task/agent/mix.h"
#include "task/common/trained.h"

extern const hr_task hr_agent_task;

// An episode's id is its group's times this, plus its place in the group.
enum { HR_MAX_GROUP_SIZE = 1000 };

typedef struct {
    hr_lm_settings lm;
    hr_method method;            // only what the config gives; see hr_method_resolve
    hr_environment_settings env; // beside a mix, the defaults of its entries
    hr_mix_entry entries[HR_MAX_MIX];
    size_t entry_count;
    int64_t group_size, max_tokens;
    int64_t concurrency, cache_tokens; // 0 is auto
    double temperature;
} hr_agent_settings;

static inline const hr_agent_settings *hr_agent_settings_of(const hr_run_config *config) {
    return config->task_settings;
}

hr_type hr_agent_rollout_type(const hr_agent_settings *settings);

// The task's functions, from the files named after them.
extern const hr_learner_calls hr_agent_learner;
extern const hr_outside_calls hr_agent_outside;
extern const hr_actor_calls hr_agent_actor;
bool hr_agent_terms(const hr_run_config *config, json_t *terms, hr_error *err);
bool hr_agent_brief(const hr_run_config *config, int64_t next_id, json_t **brief, hr_error *err);
bool hr_agent_plan_evaluation(const hr_run_config *config, hr_team *team, size_t *bytes,
                              hr_error *err);
bool hr_agent_evaluate(const hr_run_config *config, const hr_evaluation *evaluation,
                       json_t **result, hr_error *err);

#endif
