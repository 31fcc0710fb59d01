#include "task/agent/agent.h"

#include <inttypes.h>

enum { DEFAULT_MAX_LENGTH = 2048, MAX_TARGETS = HR_PROJECTIONS * HR_MAX_PARTS };

#define FIELD(name) offsetof(hr_agent_settings, name)

static const char *const quant_names[] = {"f32", "bf16", "q8", "q4", NULL};
static const hr_type quant_types[] = {HR_F32, HR_BF16, HR_Q8, HR_Q4};
static const char *const algorithms[] = {"grpo", NULL};

static const hr_setting rows[] = {
    {"model", HR_SETTING_MODEL, FIELD(model), .required = true},
    {"data", HR_SETTING_PATH, FIELD(data), .fallback = NULL},
    {"chat_template", HR_SETTING_PATH, FIELD(chat_template), .fallback = NULL},
    {"template_args", HR_SETTING_MAP, FIELD(template_args), .fallback = NULL},
    {"eval.data", HR_SETTING_PATH, FIELD(eval_data), .fallback = NULL},
    {"eval.episodes", HR_SETTING_INT, FIELD(eval_episodes), NULL, 1, .max = 1e9},
    {"eval.temperature", HR_SETTING_REAL, FIELD(eval_temperature), "0", .max = 100},
    {"env.name", HR_SETTING_TEXT, FIELD(env_name), .fallback = NULL},
    {"env.command", HR_SETTING_TEXT_LIST, FIELD(env_command), .fallback = NULL},
    {"env.folder", HR_SETTING_PATH, FIELD(env_folder), .fallback = "."},
    {"env.options", HR_SETTING_MAP, FIELD(env_options), .fallback = NULL},
    {"env.max_turns", HR_SETTING_INT, FIELD(max_turns), "4", 1, .max = 1e6},
    {"env.timeout", HR_SETTING_REAL, FIELD(timeout), "60", .max = 1e6, .above_min = true},
    {"rollout.group_size", HR_SETTING_INT, FIELD(group_size), "8", 2, .max = HR_MAX_GROUP_SIZE},
    {"rollout.concurrency", HR_SETTING_INT, FIELD(concurrency), "auto", 1, 1e6, .allow_auto = true},
    {"rollout.max_tokens", HR_SETTING_INT, FIELD(max_tokens), "512", 1, .max = 1 << 24},
    {"rollout.max_length", HR_SETTING_INT, FIELD(max_length), "auto", 2, 1 << 24,
     .allow_auto = true},
    {"rollout.temperature", HR_SETTING_REAL, FIELD(temperature), "1.0", 0.001, .max = 100},
    {"rollout.quant", HR_SETTING_CHOICE, FIELD(quant), "q8", .choices = quant_names},
    {"rollout.cache_tokens", HR_SETTING_INT, FIELD(cache_tokens), "auto", 1, 1 << 28,
     .allow_auto = true},
    {"learn.algorithm", HR_SETTING_CHOICE, FIELD(algorithm), "grpo", .choices = algorithms},
    {"learn.lora_rank", HR_SETTING_INT, FIELD(lora_rank), "16", .max = HR_MAX_RANK},
    {"learn.lora_alpha", HR_SETTING_REAL, FIELD(lora_alpha), "auto", .max = 1e6, .above_min = true,
     .allow_auto = true},
    {"learn.lora_targets", HR_SETTING_TEXT_LIST, FIELD(lora_targets), .fallback = "all-linear"},
    {"learn.bucket", HR_SETTING_INT, FIELD(bucket), "auto", 1, 1 << 24, .allow_auto = true},
};

static int64_t group_size(const hr_run_config *config) {
    return hr_agent_settings_of(config)->group_size;
}

const hr_task hr_agent_task = {
    .name = "agent",
    .settings = rows,
    .setting_count = HR_COUNT(rows),
    .settings_size = sizeof(hr_agent_settings),
    .learner = &hr_agent_learner,
    .actor = &hr_agent_actor,
    .group_size = group_size,
    .evaluate = hr_agent_evaluate,
    .export = hr_agent_export,
    .describe = hr_agent_describe,
};

hr_type hr_agent_rollout_type(const hr_agent_settings *settings) {
    return quant_types[settings->quant];
}

// LoRA trains over the weights as they are stored, which costs no rounding and no f32 copy.
bool hr_agent_open_base(hr_model **out, const hr_agent_settings *settings, bool lora,
                        hr_error *err) {
    return hr_model_open(out, settings->model, lora ? HR_AS_STORED : HR_F32, err) &&
           (lora || hr_model_type(*out) == HR_F32 ||
            hr_reject(err,
                      "%s is quantised, but learn.lora_rank 0 trains every weight; use the "
                      "unquantised model, or a rank above 0",
                      settings->model));
}

bool hr_agent_max_length(const hr_agent_settings *settings, const hr_model *model, int *length,
                         hr_error *err) {
    int context = model->config.context;
    *length =
        settings->max_length ? (int)settings->max_length : hr_min(DEFAULT_MAX_LENGTH, context);
    return *length <= context ||
           hr_reject(err, "rollout.max_length is %d, but the context of %s is %d tokens; lower it",
                     *length, settings->model, context);
}

bool hr_agent_adapter(hr_adapter **out, const hr_agent_settings *settings, const hr_model *model,
                      hr_error *err) {
    *out = NULL;
    if (settings->lora_rank == 0)
        return true;
    if (settings->lora_targets.count == 0)
        return hr_reject(err, "learn.lora_targets is empty; remove it to adapt every projection");
    hr_lora_shape shape = {.rank = (int)settings->lora_rank,
                           .alpha = settings->lora_alpha > 0 ? settings->lora_alpha
                                                             : 2.0 * (double)settings->lora_rank,
                           .targets = settings->lora_targets.items};
    return hr_adapter_create(out, model, &shape, err) || hr_fail_in(err, "learn.lora_targets");
}

static json_t *fingerprint(const hr_model *model) {
    return json_sprintf("%s with fingerprint %016" PRIx64, model->config.family->model_type,
                        model->fingerprint);
}

json_t *hr_agent_identity(const hr_model *model, const hr_adapter *adapter) {
    if (!adapter)
        return json_pack("{s:o,s:i}", "model", fingerprint(model), "learn.lora_rank", 0);
    return json_pack("{s:o,s:i,s:f,s:o}", "model", fingerprint(model), "learn.lora_rank",
                     adapter->shape.rank, "learn.lora_alpha", adapter->shape.alpha,
                     "learn.lora_targets", hr_adapter_targets(adapter));
}

static bool check_base(const hr_model *model, const hr_trained *trained, hr_error *err) {
    json_t *own = fingerprint(model);
    bool same = json_equal(own, json_object_get(trained->identity, "model"));
    json_decref(own);
    return same || hr_reject(err,
                             "the run was trained from other weights than those in %s; set `model` "
                             "to the one that it started from",
                             model->package.path.text);
}

// The run's own record gives the shape, so that `eval` needs none of the overrides of `train`.
static bool recorded_adapter(hr_adapter **out, const hr_model *model, const json_t *identity,
                             hr_error *err) {
    json_int_t rank = json_integer_value(json_object_get(identity, "learn.lora_rank"));
    const json_t *names = json_object_get(identity, "learn.lora_targets");
    const char *targets[MAX_TARGETS + 1] = {0};
    for (size_t i = 0; i < MAX_TARGETS; i++)
        targets[i] = json_string_value(json_array_get(names, i));
    if (rank < 0 || rank > HR_MAX_RANK)
        return hr_reject(err, "the run's run.json is damaged: its LoRA rank is %lld", rank);
    hr_lora_shape shape = {.rank = (int)rank,
                           .alpha =
                               json_number_value(json_object_get(identity, "learn.lora_alpha")),
                           .targets = targets};
    return rank == 0 || hr_adapter_create(out, model, &shape, err);
}

bool hr_agent_load_trained(hr_model *model, hr_adapter **adapter, const hr_trained *trained,
                           hr_team *team, hr_error *err) {
    *adapter = NULL;
    if (!check_base(model, trained, err) ||
        !recorded_adapter(adapter, model, trained->identity, err) ||
        (*adapter && !hr_model_load(model, team, err)))
        return false;
    hr_weights *weights = *adapter ? &(*adapter)->weights : &model->weights;
    hr_safetensors *file = NULL;
    bool ok = hr_weights_allocate(weights, err) &&
              hr_safetensors_open(&file, trained->weights.text, err) &&
              hr_weights_read(weights, weights->data, file, team, err);
    hr_safetensors_close(file);
    return ok;
}
