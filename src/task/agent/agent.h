// The `agent` task: a language model plays episodes against an environment.
#ifndef HR_TASK_AGENT_AGENT_H
#define HR_TASK_AGENT_AGENT_H

#include "lm/adapter.h"
#include "run/task.h"

extern const hr_task hr_agent_task;

// An episode's id is its group's times this, plus its place in the group.
enum { HR_MAX_GROUP_SIZE = 1000 };

typedef struct {
    const char *model, *data, *chat_template;
    const json_t *template_args;
    const char *eval_data;
    int64_t eval_episodes; // or 0
    double eval_temperature;
    const char *env_name, *env_folder;
    hr_text_list env_command;
    const json_t *env_options;
    int64_t max_turns;
    double timeout;
    int64_t group_size, max_tokens;
    int64_t concurrency, max_length, cache_tokens, bucket; // 0 is auto
    double temperature;
    int quant, algorithm;
    int64_t lora_rank;
    double lora_alpha; // or 0
    hr_text_list lora_targets;
} hr_agent_settings;

static inline const hr_agent_settings *hr_agent_settings_of(const hr_run_config *config) {
    return config->task_settings;
}

// The model as the learner holds it. Close it even after a failure.
bool hr_agent_open_base(hr_model **out, const hr_agent_settings *settings, bool lora,
                        hr_error *err);
hr_type hr_agent_rollout_type(const hr_agent_settings *settings);
// The longest episode: rollout.max_length, which must fit the model's context.
bool hr_agent_max_length(const hr_agent_settings *settings, const hr_model *model, int *length,
                         hr_error *err);
// Lays out the adapter that the config asks for, or gives NULL if all weights train.
bool hr_agent_adapter(hr_adapter **out, const hr_agent_settings *settings, const hr_model *model,
                      hr_error *err);

// Of a run that trains this adapter, or with NULL this model.
json_t *hr_agent_identity(const hr_model *model, const hr_adapter *adapter);
// Loads an opened model as a checkpoint left it. *adapter is NULL if all weights were trained.
bool hr_agent_load_trained(hr_model *model, hr_adapter **adapter, const hr_trained *trained,
                           hr_team *team, hr_error *err);

// The task's functions, from the files named after them.
extern const hr_learner_calls hr_agent_learner;
extern const hr_actor_calls hr_agent_actor;
bool hr_agent_evaluate(const hr_run_config *config, const hr_trained *trained, hr_team *team,
                       json_t **result, hr_error *err);
bool hr_agent_export(const hr_run_config *config, const hr_trained *trained,
                     const hr_export_options *options, hr_team *team, hr_error *err);
bool hr_agent_describe(const hr_stored_group *group, json_t *episodes, hr_error *err);

#endif
