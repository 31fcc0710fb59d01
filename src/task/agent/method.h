// The settings of the one policy loss. An algorithm is a row of defaults for them, and a key of
// the config overrides each. docs/methods.md has the formulas.
#ifndef HR_TASK_AGENT_METHOD_H
#define HR_TASK_AGENT_METHOD_H

#include "run/config.h"

typedef enum { HR_GRPO, HR_DR_GRPO, HR_DAPO, HR_GSPO, HR_RLOO, HR_CISPO, HR_PPO } hr_algorithm;
typedef enum { HR_NORMALIZED, HR_CENTERED, HR_LEAVE_ONE_OUT, HR_GAE } hr_advantage_kind;
typedef enum { HR_TOKEN_RATIO, HR_EPISODE_RATIO } hr_ratio_kind;
typedef enum { HR_CLIP_OBJECTIVE, HR_CLIP_WEIGHT } hr_clip_kind;
typedef enum { HR_OVER_TOKENS, HR_OVER_EPISODES, HR_OVER_MAX_LENGTH } hr_average_kind;
typedef enum { HR_IMPORTANCE_TRUNCATE, HR_IMPORTANCE_MASK, HR_IMPORTANCE_OFF } hr_importance_kind;

typedef struct {
    hr_algorithm algorithm;
    hr_advantage_kind advantage;
    hr_ratio_kind ratio;
    hr_clip_kind clip;
    hr_average_kind average;
    hr_importance_kind importance;
    double clip_low, clip_high, importance_min, importance_max;
    double kl_coef, entropy_coef;
    double overlong_penalty, overlong_share;
    double gamma, lambda, value_coef, value_clip;
    // The limits under which episodes are played. max_length may depend on the model, so the role
    // that has opened one fills it in.
    int64_t max_turns, max_tokens, max_length;
} hr_method;

extern const hr_setting_rows hr_method_setting_rows;

// The algorithm's defaults, under the keys that the config gives.
bool hr_method_resolve(hr_method *method, const hr_run_config *config, hr_error *err);
// Logs each key that the config gives to no effect.
void hr_method_warn_of_idle_keys(const hr_method *method, const hr_run_config *config);

static inline bool hr_method_has_critic(const hr_method *method) {
    return method->advantage == HR_GAE;
}

#endif
