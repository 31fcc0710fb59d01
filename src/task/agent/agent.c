#include "task/agent/agent.h"

#define FIELD(name) offsetof(hr_agent_settings, name)

static const hr_setting rows[] = {
    {"rollout.group_size", HR_SETTING_INT, FIELD(group_size), "8", 1, .max = HR_MAX_GROUP_SIZE},
    {"rollout.concurrency", HR_SETTING_INT, FIELD(concurrency), "auto", 1, 1e6, .allow_auto = true},
    {"rollout.max_tokens", HR_SETTING_INT, FIELD(max_tokens), "512", 1, .max = 1 << 24},
    {"rollout.temperature", HR_SETTING_REAL, FIELD(temperature), "1.0", 0.001, .max = 100},
    {"rollout.cache_tokens", HR_SETTING_INT, FIELD(cache_tokens), "auto", 1, 1 << 28,
     .allow_auto = true},
};

static const hr_setting_rows own_rows = {rows, HR_COUNT(rows)};

static void settle(hr_run_config *config) {
    hr_lm_settle(config);
    hr_mix_settle(config);
}

static int64_t group_size(const hr_run_config *config) {
    return hr_agent_settings_of(config)->group_size;
}

const hr_task hr_agent_task = {
    .name = "agent",
    .settings = {&hr_lm_setting_rows, &hr_environment_setting_rows, &own_rows,
                 &hr_method_setting_rows},
    .settings_size = sizeof(hr_agent_settings),
    .more_settings = hr_mix_settings,
    .settle = settle,
    .learner = &hr_agent_learner,
    .actor = &hr_agent_actor,
    .outside = &hr_agent_outside,
    .group_size = group_size,
    .terms = hr_agent_terms,
    .brief = hr_agent_brief,
    .plan_evaluation = hr_agent_plan_evaluation,
    .evaluate = hr_agent_evaluate,
    .export = hr_lm_export,
    .describe = hr_lm_describe,
};

hr_type hr_agent_rollout_type(const hr_agent_settings *settings) {
    return hr_quant_type(settings->lm.rollout_quant, HR_Q8);
}
