#include "task/supervised/supervised.h"

#include "task/supervised/objective.h"

#define FIELD(name) offsetof(hr_supervised_settings, name)

static const hr_setting shared[] = {
    {"learn.epochs", HR_SETTING_REAL, FIELD(epochs), .max = 1e6, .above_min = true},
};

static const hr_setting_rows shared_rows = {shared, HR_COUNT(shared)};

const hr_objective *hr_objective_of(const hr_run_config *config) {
    (void)config;
    return &hr_imitation;
}

static int64_t group_size(const hr_run_config *config) {
    return hr_objective_of(config)->form == HR_PAIR ? 2 : 1;
}

#define SUPERVISED_TASK(task_name, own_rows)                                                       \
    {                                                                                              \
        .name = (task_name), .settings = {&hr_lm_setting_rows, &shared_rows, (own_rows)},          \
        .settings_size = sizeof(hr_supervised_settings), .learner = &hr_supervised_learner,        \
        .actor = &hr_supervised_actor, .group_size = group_size,                                   \
        .plan_evaluation = hr_supervised_plan_evaluation, .evaluate = hr_supervised_evaluate,      \
        .export = hr_lm_export, .describe = hr_supervised_describe,                                \
    }

const hr_task hr_sft_task = SUPERVISED_TASK("sft", NULL);
