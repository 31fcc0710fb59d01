#include "base/log.h"
#include "task/agent/agent.h"

#define FIELD(name) offsetof(hr_agent_settings, method.name)

// Each in the order of its enum.
static const char *const algorithms[] = {"grpo", "dr_grpo", "dapo", "gspo",
                                         "rloo", "cispo",   "ppo",  NULL};
static const char *const advantages[] = {"normalized", "centered", "leave_one_out", "gae", NULL};
static const char *const ratios[] = {"token", "episode", NULL};
static const char *const clips[] = {"objective", "weight", NULL};
static const char *const averages[] = {"tokens", "episodes", "max_length", NULL};
static const char *const importances[] = {"truncate", "mask", "off", NULL};

// Only the first has a fallback, as the defaults of the others depend on it.
static const hr_setting rows[] = {
    {"learn.algorithm", HR_SETTING_CHOICE, FIELD(algorithm), "grpo", .choices = algorithms},
    {"learn.advantage", HR_SETTING_CHOICE, FIELD(advantage), .choices = advantages},
    {"learn.ratio", HR_SETTING_CHOICE, FIELD(ratio), .choices = ratios},
    {"learn.clip", HR_SETTING_CHOICE, FIELD(clip), .choices = clips},
    {"learn.clip_low", HR_SETTING_REAL, FIELD(clip_low), .max = 1},
    {"learn.clip_high", HR_SETTING_REAL, FIELD(clip_high), .max = 1e6},
    {"learn.average", HR_SETTING_CHOICE, FIELD(average), .choices = averages},
    {"learn.importance", HR_SETTING_CHOICE, FIELD(importance), .choices = importances},
    {"learn.importance_min", HR_SETTING_REAL, FIELD(importance_min), .max = 1},
    {"learn.importance_max", HR_SETTING_REAL, FIELD(importance_max), .min = 1, .max = 1e6},
    {"learn.kl_coef", HR_SETTING_REAL, FIELD(kl_coef), .max = 1e6},
    {"learn.entropy_coef", HR_SETTING_REAL, FIELD(entropy_coef), .max = 1e6},
    {"learn.overlong_penalty", HR_SETTING_REAL, FIELD(overlong_penalty), .max = 1e6},
    {"learn.overlong_share", HR_SETTING_REAL, FIELD(overlong_share), .max = 1, .above_min = true},
    {"learn.gamma", HR_SETTING_REAL, FIELD(gamma), .max = 1},
    {"learn.lambda", HR_SETTING_REAL, FIELD(lambda), .max = 1},
    {"learn.value_coef", HR_SETTING_REAL, FIELD(value_coef), .max = 1e6},
    {"learn.value_clip", HR_SETTING_REAL, FIELD(value_clip), .max = 1e30, .above_min = true},
};

const hr_setting_rows hr_method_setting_rows = {rows, HR_COUNT(rows)};

static const struct {
    hr_advantage_kind advantage;
    hr_ratio_kind ratio;
    hr_clip_kind clip;
    double clip_low, clip_high;
    hr_average_kind average;
    double overlong_penalty;
} presets[] = {
    [HR_GRPO] = {HR_NORMALIZED, HR_TOKEN_RATIO, HR_CLIP_OBJECTIVE, 0.2, 0.2, HR_OVER_TOKENS, 0},
    [HR_DR_GRPO] = {HR_CENTERED, HR_TOKEN_RATIO, HR_CLIP_OBJECTIVE, 0.2, 0.2, HR_OVER_MAX_LENGTH,
                    0},
    [HR_DAPO] = {HR_NORMALIZED, HR_TOKEN_RATIO, HR_CLIP_OBJECTIVE, 0.2, 0.28, HR_OVER_TOKENS, 1},
    [HR_GSPO] = {HR_NORMALIZED, HR_EPISODE_RATIO, HR_CLIP_OBJECTIVE, 3e-4, 4e-4, HR_OVER_EPISODES,
                 0},
    [HR_RLOO] = {HR_LEAVE_ONE_OUT, HR_TOKEN_RATIO, HR_CLIP_OBJECTIVE, 0.2, 0.2, HR_OVER_TOKENS, 0},
    [HR_CISPO] = {HR_NORMALIZED, HR_TOKEN_RATIO, HR_CLIP_WEIGHT, 0.2, 4, HR_OVER_TOKENS, 0},
    [HR_PPO] = {HR_GAE, HR_TOKEN_RATIO, HR_CLIP_OBJECTIVE, 0.2, 0.2, HR_OVER_TOKENS, 0},
};

static hr_method defaults(const hr_agent_settings *settings) {
    hr_algorithm chosen = settings->method.algorithm;
    return (hr_method){
        .algorithm = chosen,
        .advantage = presets[chosen].advantage,
        .ratio = presets[chosen].ratio,
        .clip = presets[chosen].clip,
        .clip_low = presets[chosen].clip_low,
        .clip_high = presets[chosen].clip_high,
        .average = presets[chosen].average,
        .overlong_penalty = presets[chosen].overlong_penalty,
        .overlong_share = 0.2,
        .importance = HR_IMPORTANCE_TRUNCATE,
        .importance_min = settings->method.importance == HR_IMPORTANCE_MASK ? 0.5 : 0,
        .importance_max = 2,
        .gamma = 1,
        .lambda = 0.95,
        .value_coef = 0.1,
        .value_clip = 0.2,
        .max_turns = settings->env.max_turns,
        .max_tokens = settings->max_tokens,
    };
}

bool hr_method_resolve(hr_method *method, const hr_run_config *config, hr_error *err) {
    const hr_agent_settings *settings = hr_agent_settings_of(config);
    *method = defaults(settings);
    for (const hr_setting *row = rows; row < rows + HR_COUNT(rows); row++)
        if (hr_settings_given(config->settings, row->key))
            memcpy((char *)method + row->offset - offsetof(hr_agent_settings, method),
                   (const char *)settings + row->offset,
                   row->type == HR_SETTING_CHOICE ? sizeof(int) : sizeof(double));
    if (settings->group_size == 1 && !hr_method_has_critic(method))
        return hr_reject(err,
                         "rollout.group_size is 1, but %s advantages compare the episodes of a "
                         "group; raise it, or use learn.algorithm ppo",
                         advantages[method->advantage]);
    if (method->importance == HR_IMPORTANCE_MASK &&
        method->importance_min == method->importance_max)
        return hr_reject(err, "learn.importance_min and learn.importance_max are both 1, which "
                              "would mask nearly every token; widen the range");
    return true;
}

// Why a key has no effect, or NULL if it has one.
static const char *why_idle(const hr_method *method, bool one_update, size_t field) {
    bool of_critic = field == FIELD(gamma) || field == FIELD(lambda) ||
                     field == FIELD(value_coef) || field == FIELD(value_clip);
    bool clips_ratio = field == FIELD(clip_low) || field == FIELD(clip_high);
    bool bounds_importance = field == FIELD(importance_min) || field == FIELD(importance_max);
    if (of_critic && !hr_method_has_critic(method))
        return "it is for the value head of learn.algorithm ppo";
    if (field == FIELD(clip_low) && method->clip == HR_CLIP_WEIGHT)
        return "cispo's weight is clipped only from above";
    if (one_update && (clips_ratio || field == FIELD(ratio) || field == FIELD(value_clip)))
        return "nothing is clipped in a batch's first update, and learn.updates is 1";
    if (bounds_importance && method->importance == HR_IMPORTANCE_OFF)
        return "learn.importance is off";
    if (field == FIELD(overlong_share) && method->overlong_penalty == 0)
        return "learn.overlong_penalty is 0";
    return NULL;
}

void hr_method_warn_of_idle_keys(const hr_method *method, const hr_run_config *config) {
    for (const hr_setting *row = rows; row < rows + HR_COUNT(rows); row++) {
        const char *reason = why_idle(method, config->updates == 1, row->offset);
        if (reason && hr_settings_given(config->settings, row->key))
            hr_log("%s has no effect: %s", row->key, reason);
    }
}
