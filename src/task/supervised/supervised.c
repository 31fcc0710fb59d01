#include "task/supervised/supervised.h"

#include "lm/blank.h"
#include "task/supervised/objective.h"

#define FIELD(name) offsetof(hr_supervised_settings, name)

static const hr_setting shared[] = {
    {"learn.epochs", HR_SETTING_REAL, FIELD(epochs), .max = 1e6, .above_min = true},
};

static const char *const algorithms[] = {[HR_DPO] = "dpo", [HR_ORPO] = "orpo", NULL};

static const hr_setting dpo[] = {
    {"learn.algorithm", HR_SETTING_CHOICE, FIELD(algorithm), "dpo", .choices = algorithms},
    {"learn.beta", HR_SETTING_REAL, FIELD(beta), "0.1", .max = 1e3, .above_min = true},
};

static const char *const divergences[] = {
    [HR_FORWARD_KL] = "forward", [HR_REVERSE_KL] = "reverse", NULL};

static const hr_setting distill[] = {
    {"teacher", HR_SETTING_MODEL, FIELD(teacher), .required = true},
    {"learn.teacher_quant", HR_SETTING_CHOICE, FIELD(teacher_quant), "auto",
     .choices = hr_quant_names},
    {"learn.divergence", HR_SETTING_CHOICE, FIELD(divergence), "forward", .choices = divergences},
    {"learn.temperature", HR_SETTING_REAL, FIELD(temperature), "1.0", 0.01, .max = 100},
    {"learn.label_weight", HR_SETTING_REAL, FIELD(label_weight), "0", .max = 1},
};

// A later row replaces an earlier one's default.
static const hr_setting pretrain[] = {
    {"learn.lora_rank", HR_SETTING_INT, FIELD(lm.lora_rank), "0", .max = HR_MAX_RANK},
};

static const hr_setting_rows shared_rows = {shared, HR_COUNT(shared)},
                             dpo_rows = {dpo, HR_COUNT(dpo)},
                             distill_rows = {distill, HR_COUNT(distill)},
                             pretrain_rows = {pretrain, HR_COUNT(pretrain)};

const hr_objective *hr_objective_of(const hr_run_config *config) {
    return config->task == &hr_dpo_task        ? &hr_preference
           : config->task == &hr_distill_task  ? &hr_distillation
           : config->task == &hr_pretrain_task ? &hr_pretraining
                                               : &hr_imitation;
}

static void settle(hr_run_config *config) {
    hr_lm_settings *settings = config->task_settings;
    hr_lm_settle(config);
    settings->blank = config->task == &hr_pretrain_task && hr_is_blank_folder(settings->model);
}

static int64_t group_size(const hr_run_config *config) {
    return hr_objective_of(config)->form == HR_PAIR ? 2 : 1;
}

#define SUPERVISED_TASK(task_name, own_rows)                                                       \
    {                                                                                              \
        .name = (task_name), .settings = {&hr_lm_setting_rows, &shared_rows, (own_rows)},          \
        .settings_size = sizeof(hr_supervised_settings), .settle = settle,                         \
        .learner = &hr_supervised_learner, .actor = &hr_supervised_actor,                          \
        .group_size = group_size, .plan_evaluation = hr_supervised_plan_evaluation,                \
        .evaluate = hr_supervised_evaluate, .export = hr_lm_export,                                \
        .describe = hr_supervised_describe, .terms = hr_supervised_terms,                          \
    }

const hr_task hr_sft_task = SUPERVISED_TASK("sft", NULL);
const hr_task hr_dpo_task = SUPERVISED_TASK("dpo", &dpo_rows);
const hr_task hr_distill_task = SUPERVISED_TASK("distill", &distill_rows);
const hr_task hr_pretrain_task = SUPERVISED_TASK("pretrain", &pretrain_rows);
