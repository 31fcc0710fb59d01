#include "task/common/trained.h"

#include "task/common/origin.h"

#include <inttypes.h>

enum { MAX_TARGETS = HR_PROJECTIONS * HR_MAX_PARTS };

bool hr_lm_open(hr_model **out, const hr_run_config *config, hr_type type, bool lora,
                hr_error *err) {
    const hr_lm_settings *settings = hr_lm_settings_of(config);
    if (settings->blank)
        return hr_model_open_blank(out, settings->model, (uint64_t)config->seed, err);
    if (lora)
        return hr_model_open_shared(out, settings->model, type, err);
    if (!hr_model_open(out, settings->model, type, err))
        return false;
    (*out)->writable = true;
    return true;
}

bool hr_lm_adapter(hr_adapter **out, const hr_run_config *config, const hr_model *model,
                   hr_error *err) {
    const hr_lm_settings *settings = hr_lm_settings_of(config);
    *out = NULL;
    if (settings->adapter && config->terms)
        return hr_lm_recorded_adapter(out, model, &(hr_trained){.identity = config->terms}, err);
    if (settings->adapter)
        return hr_origin_lay_out(out, config, model, err);
    if (!settings->lora)
        return true;
    if (settings->lora_targets.count == 0)
        return hr_reject(err, "learn.lora_targets is empty; remove it to adapt every projection");
    hr_lora_shape shape = {.rank = (int)settings->lora_rank,
                           .alpha = settings->lora_alpha > 0 ? settings->lora_alpha
                                                             : 2.0 * (double)settings->lora_rank,
                           .targets = settings->lora_targets.items};
    return hr_adapter_create(out, model, &shape, err) || hr_fail_in(err, "learn.lora_targets");
}

bool hr_lm_start_adapter(hr_adapter *adapter, const hr_run_config *config, hr_team *team,
                         hr_error *err) {
    if (!hr_weights_allocate(&adapter->weights, err))
        return false;
    if (hr_lm_settings_of(config)->adapter)
        return hr_origin_start(adapter, config, team, err);
    hr_adapter_randomize(adapter, (uint64_t)config->seed);
    return true;
}

static json_t *fingerprint(const hr_model *model) {
    return json_sprintf("%s with fingerprint %016" PRIx64, model->config.family->model_type,
                        model->fingerprint);
}

json_t *hr_lm_identity(const hr_model *model, const hr_adapter *adapter) {
    if (!adapter)
        return json_pack("{s:o,s:i}", "model", fingerprint(model), "learn.lora_rank", 0);
    return json_pack("{s:o,s:i,s:f,s:o,s:o*}", "model", fingerprint(model), "learn.lora_rank",
                     adapter->shape.rank, "learn.lora_alpha", adapter->shape.alpha,
                     "learn.lora_targets", hr_adapter_targets(adapter), "use_rslora",
                     adapter->shape.rank_stabilized ? json_true() : NULL);
}

bool hr_trained_has_adapter(const hr_trained *trained) {
    return json_integer_value(json_object_get(trained->identity, "learn.lora_rank")) > 0;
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
bool hr_lm_recorded_adapter(hr_adapter **out, const hr_model *model, const hr_trained *trained,
                            hr_error *err) {
    const json_t *identity = trained->identity;
    *out = NULL;
    if (!check_base(model, trained, err))
        return false;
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
                           .rank_stabilized = json_is_true(json_object_get(identity, "use_rslora")),
                           .targets = targets};
    return rank == 0 || hr_adapter_create(out, model, &shape, err);
}

bool hr_lm_load_trained(hr_model *model, hr_adapter **adapter, const hr_trained *trained,
                        hr_team *team, hr_error *err) {
    if (!hr_lm_recorded_adapter(adapter, model, trained, err) ||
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
