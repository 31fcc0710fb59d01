#include "task/common/settings.h"

#include "lm/adapter.h"

#include <strings.h>

enum { DEFAULT_MAX_LENGTH = 2048 };

#define FIELD(name) offsetof(hr_lm_settings, name)

const char *const hr_quant_names[] = {"auto", "f32", "bf16", "q8", "q4", NULL};
static const hr_type quant_types[] = {HR_AS_STORED, HR_F32, HR_BF16, HR_Q8, HR_Q4};
static const char *const recompute_names[] = {
    [HR_RECOMPUTE_AUTO] = "auto", [HR_RECOMPUTE_ALWAYS] = "always", [HR_RECOMPUTE_NEVER] = "never",
    [HR_RECOMPUTE_TRUE] = "true", [HR_RECOMPUTE_FALSE] = "false",   NULL};

static const hr_setting rows[] = {
    {"model", HR_SETTING_MODEL, FIELD(model), .required = true},
    {"adapter", HR_SETTING_PATH, FIELD(adapter), .fallback = NULL},
    {"data", HR_SETTING_DATA, FIELD(data), .fallback = NULL},
    {"columns", HR_SETTING_MAP, FIELD(columns), .fallback = NULL},
    {"chat_template", HR_SETTING_PATH, FIELD(chat_template), .fallback = NULL},
    {"template_args", HR_SETTING_MAP, FIELD(template_args), .fallback = NULL},
    {"eval.data", HR_SETTING_DATA, FIELD(eval_data), .fallback = NULL},
    {"eval.episodes", HR_SETTING_INT, FIELD(eval_episodes), NULL, 1, .max = 1e9},
    {"eval.temperature", HR_SETTING_REAL, FIELD(eval_temperature), "0", .max = 100},
    {"rollout.max_length", HR_SETTING_INT, FIELD(max_length), "auto", 2, 1 << 24,
     .allow_auto = true},
    {"rollout.quant", HR_SETTING_CHOICE, FIELD(rollout_quant), "auto", .choices = hr_quant_names},
    {"learn.quant", HR_SETTING_CHOICE, FIELD(learn_quant), "auto", .choices = hr_quant_names},
    {"learn.lora_rank", HR_SETTING_INT, FIELD(lora_rank), "16", .max = HR_MAX_RANK},
    {"learn.lora_alpha", HR_SETTING_REAL, FIELD(lora_alpha), "auto", .max = 1e6, .above_min = true,
     .allow_auto = true},
    {"learn.lora_targets", HR_SETTING_TEXT_LIST, FIELD(lora_targets), .fallback = "all-linear"},
    {"learn.bucket", HR_SETTING_INT, FIELD(bucket), "auto", 1, 1 << 24, .allow_auto = true},
    {"learn.recompute", HR_SETTING_CHOICE, FIELD(recompute), "auto", .choices = recompute_names},
    {"learn.balance", HR_SETTING_REAL, FIELD(balance), "auto", .max = 1e3, .allow_auto = true},
};

const hr_setting_rows hr_lm_setting_rows = {rows, HR_COUNT(rows)};

void hr_lm_settle(hr_run_config *config) {
    static const char *const shape[] = {"learn.lora_rank", "learn.lora_alpha",
                                        "learn.lora_targets"};
    hr_lm_settings *settings = config->task_settings;
    settings->lora = settings->adapter || settings->lora_rank > 0;
    for (size_t i = 0; settings->adapter && i < HR_COUNT(shape); i++)
        hr_settings_drop_default(config->settings, shape[i]);
}

hr_type hr_quant_type(int quant, hr_type otherwise) {
    return quant ? quant_types[quant] : otherwise;
}

// The field holds 0 for both auto and off, so only the spelling tells them apart.
bool hr_lm_balance(const hr_run_config *config, double otherwise, double *balance, hr_error *err) {
    static const hr_setting as_text = {"learn.balance", HR_SETTING_TEXT, .fallback = "auto"};
    const char *text;
    if (!hr_settings_peek(config->settings, &as_text, &text, err))
        return false;
    *balance = strcasecmp(text, "auto") == 0 ? otherwise : hr_lm_settings_of(config)->balance;
    return true;
}

bool hr_lm_max_length(const hr_lm_settings *settings, const hr_model *model, int *length,
                      hr_error *err) {
    int context = model->config.context;
    *length =
        settings->max_length ? (int)settings->max_length : hr_min(DEFAULT_MAX_LENGTH, context);
    return *length <= context ||
           hr_reject(err, "rollout.max_length is %d, but the context of %s is %d tokens; lower it",
                     *length, settings->model, context);
}
