// The config keys of every task that trains a language model.
#ifndef HR_TASK_COMMON_SETTINGS_H
#define HR_TASK_COMMON_SETTINGS_H

#include "lm/model.h"
#include "run/config.h"

typedef enum {
    HR_RECOMPUTE_AUTO,
    HR_RECOMPUTE_ALWAYS,
    HR_RECOMPUTE_NEVER,
    HR_RECOMPUTE_TRUE, // as always
    HR_RECOMPUTE_FALSE // as never
} hr_recompute;

// The first member of such a task's own settings.
typedef struct {
    const char *model, *adapter, *chat_template;
    const json_t *template_args;
    const char *data, *eval_data;
    const json_t *columns;
    int64_t eval_episodes; // or 0
    double eval_temperature;
    int64_t max_length, bucket; // 0 is auto
    int rollout_quant, learn_quant;
    hr_recompute recompute;
    int64_t lora_rank;
    double lora_alpha; // or 0
    hr_text_list lora_targets;
    double balance; // read it with hr_lm_balance

    // From hr_lm_settle, and the task's own `settle`.
    bool lora;  // or else every weight trains. With `adapter`, the shape is that adapter's
    bool blank; // the run makes its own starting weights, as `model` has none
} hr_lm_settings;

extern const hr_setting_rows hr_lm_setting_rows;

static inline const hr_lm_settings *hr_lm_settings_of(const hr_run_config *config) {
    return config->task_settings;
}

// The `settle` of such a task.
void hr_lm_settle(hr_run_config *config);
// The choices of a `quant` key.
extern const char *const hr_quant_names[];
// The type that a `quant` key names, or `otherwise` for auto.
hr_type hr_quant_type(int quant, hr_type otherwise);
// The coefficient of the balancing loss: learn.balance, or `otherwise` for auto.
bool hr_lm_balance(const hr_run_config *config, double otherwise, double *balance, hr_error *err);
// The longest sequence: rollout.max_length, which must fit the model's context.
bool hr_lm_max_length(const hr_lm_settings *settings, const hr_model *model, int *length,
                      hr_error *err);

#endif
