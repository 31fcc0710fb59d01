// Reads and writes an adapter as PEFT's folder.
#include "lm/adapter_layout.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <strings.h>

static bool is_off(const json_t *value) {
    if (json_is_string(value))
        return strcmp(json_string_value(value), "none") == 0;
    if (json_is_object(value) || json_is_array(value))
        return json_object_size(value) + json_array_size(value) == 0;
    return !value || json_is_null(value) || json_is_false(value);
}

static bool changes_base(const char *initialisation) {
    static const char *const methods[] = {"pissa", "olora", "corda", "loftq"};
    for (size_t i = 0; i < HR_COUNT(methods); i++)
        if (strncasecmp(initialisation, methods[i], strlen(methods[i])) == 0)
            return true;
    return false;
}

static bool read_peft_config(const json_t *json, hr_lora_shape *shape, hr_error *err) {
    static const char *const must_be_off[] = {"use_dora",
                                              "rank_pattern",
                                              "alpha_pattern",
                                              "bias",
                                              "lora_bias",
                                              "modules_to_save",
                                              "layer_replication",
                                              "use_qalora",
                                              "target_parameters",
                                              "arrow_config",
                                              "trainable_token_indices",
                                              "alora_invocation_tokens"};
    const char *type = hr_json_string_at(json, "peft_type");
    if (!type || strcmp(type, "LORA") != 0)
        return hr_reject(err, "peft_type is %s, but only LORA is supported",
                         type ? type : "missing");
    for (size_t i = 0; i < HR_COUNT(must_be_off); i++)
        if (!is_off(json_object_get(json, must_be_off[i])))
            return hr_reject(err, "%s is not supported; merge the adapter with PEFT instead",
                             must_be_off[i]);
    const char *start = hr_json_string_at(json, "init_lora_weights");
    if (start && changes_base(start))
        return hr_reject(err,
                         "init_lora_weights is %s, which also changes the base weights; merge the "
                         "adapter with PEFT instead",
                         start);
    const json_t *rank = json_object_get(json, "r"), *alpha = json_object_get(json, "lora_alpha");
    if (alpha && (!json_is_number(alpha) || fabs(json_number_value(alpha)) > FLT_MAX))
        return hr_reject(err, "lora_alpha must be a number of a sane size, without quotes");
    double size = rank ? json_number_value(rank) : 8;
    if (size < 1 || size > HR_MAX_RANK || size != floor(size))
        return hr_reject(err, "r must be a whole number from 1 to %d", HR_MAX_RANK);
    *shape = (hr_lora_shape){.rank = (int)size,
                             .alpha = alpha ? json_number_value(alpha) : 8,
                             .rank_stabilized = json_is_true(json_object_get(json, "use_rslora"))};
    return true;
}

// The file says which modules were adapted more surely than the config's patterns do.
static bool is_in_file(const void *file, const char *module) {
    char name[2 * sizeof(((hr_tensor *)0)->name)];
    snprintf(name, sizeof name, HR_PEFT_PREFIX "%s.lora_A.weight", module);
    return hr_safetensors_has(file, name);
}

bool hr_adapter_load(hr_adapter **out, const hr_model *model, const char *folder, hr_team *team,
                     hr_error *err) {
    hr_path config_path = hr_path_join(folder, "adapter_config.json");
    hr_path weights_path = hr_path_join(folder, "adapter_model.safetensors");
    *out = NULL;
    if (!hr_file_exists(config_path.text))
        return hr_reject(err, "%s has no adapter_config.json; `headrace export` makes one of a run",
                         folder);
    json_t *json = NULL;
    hr_safetensors *file = NULL;
    hr_lora_shape shape;
    bool ok = hr_json_load(config_path.text, &json, err) &&
              (read_peft_config(json, &shape, err) || hr_fail_in(err, "%s", config_path.text)) &&
              hr_safetensors_open(&file, weights_path.text, err) &&
              hr_adapter_lay_out(out, model, &shape, is_in_file, file, err) &&
              hr_weights_allocate(&(*out)->weights, err) &&
              hr_weights_read(&(*out)->weights, (*out)->weights.data, file, team, err);
    if (ok && hr_safetensors_unread(file))
        ok = hr_reject(err,
                       "%s: tensor %s belongs to no projection of this model; check that the "
                       "adapter was made for it, or merge it with PEFT",
                       weights_path.text, hr_safetensors_unread(file));
    if (ok && (*out)->weights.count == 0)
        ok = hr_reject(err, "%s holds no tensors; save the adapter again", weights_path.text);
    hr_safetensors_close(file);
    json_decref(json);
    if (!ok) {
        hr_adapter_close(*out);
        *out = NULL;
    }
    return ok;
}

bool hr_adapter_check_peft(const hr_adapter *adapter, hr_error *err) {
    bool experts = hr_adapter_has_mixture(adapter, false);
    return !(experts || hr_adapter_has_mixture(adapter, true)) ||
           hr_reject(
               err,
               "PEFT cannot load an adapter with the LoRA target '%s'; export it with --merge "
               "or --gguf",
               experts ? HR_EXPERTS_TARGET : HR_ROUTER_TARGET);
}

bool hr_adapter_save(const hr_adapter *adapter, const char *base_name, hr_type type,
                     const char *folder, hr_error *err) {
    if (!hr_adapter_check_peft(adapter, err))
        return false;
    double alpha = adapter->shape.alpha;
    json_t *config = json_pack(
        "{s:s,s:s,s:o,s:i,s:o,s:b,s:o,s:b,s:s,s:f,s:b}", "peft_type", "LORA", "task_type",
        "CAUSAL_LM", "base_model_name_or_path", hr_json_text(base_name, strlen(base_name)), "r",
        adapter->shape.rank, "lora_alpha",
        alpha == floor(alpha) ? json_integer((json_int_t)alpha) : json_real(alpha), "use_rslora",
        adapter->shape.rank_stabilized, "target_modules", hr_adapter_targets(adapter),
        "fan_in_fan_out", adapter->model->config.family->transposed, "bias", "none", "lora_dropout",
        0.0, "inference_mode", true);
    bool ok =
        (config || hr_no_memory(err)) &&
        hr_weights_save(&adapter->weights, adapter->weights.data, &(hr_write_options){.type = type},
                        hr_path_join(folder, "adapter_model.safetensors").text, err) &&
        hr_json_save(hr_path_join(folder, "adapter_config.json").text, config, err);
    json_decref(config);
    return ok;
}
