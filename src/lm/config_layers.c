// What differs from layer to layer: sliding windows, experts, delays and shared blocks.
#include "lm/config_read.h"

#include <math.h>

enum { MAX_EXPERTS = 4096, MAX_EXPERTS_IN_ALL = 1 << 17 };

static const double usual_balance = 0.001; // transformers' default

static bool is_index(const json_t *value) {
    double number = json_number_value(value);
    return json_is_number(value) && number >= 0 && number == floor(number);
}

static bool read_window(hr_lm_config *config, const json_t *json, hr_error *err) {
    const hr_family *family = config->family;
    bool on = hr_json_member(json, "sliding_window");
    if (family->windows == HR_WINDOWS_NONE || family->window_switch) {
        bool asked;
        if (!hr_config_switch(json, "use_sliding_window", &asked, err))
            return false;
        if (asked && family->windows == HR_WINDOWS_NONE)
            return hr_config_refuse("use_sliding_window", json_true(), HR_CONFIG_UNSUPPORTED, err);
        on &= asked;
    }
    return (!on && family->windows != HR_WINDOWS_PATTERN) ||
           hr_config_size(json, "sliding_window", 0, INT32_MAX, &config->window, err);
}

static bool follow_window_rule(hr_lm_config *config, const json_t *json, hr_error *err) {
    hr_window_rule rule = config->family->windows;
    const json_t *first = hr_json_member(json, "max_window_layers");
    int period = 0;
    if (rule == HR_WINDOWS_LATE && !is_index(first))
        return hr_config_refuse("max_window_layers", first, "but must be a whole number", err);
    if (rule == HR_WINDOWS_PATTERN &&
        !hr_config_size(json, "sliding_window_pattern", 0, INT32_MAX, &period, err))
        return false;
    for (int i = 0; i < config->layers; i++)
        config->sliding[i] = period ? (i + 1) % period != 0
                                    : rule == HR_WINDOWS_ALL || i >= json_number_value(first);
    return true;
}

// Where transformers gives all layers one mask, the list may only repeat that.
static bool follow_layer_types(hr_lm_config *config, const json_t *types, hr_error *err) {
    static const char entry[] = "an entry of layer_types";
    if (json_array_size(types) != (size_t)config->layers)
        return hr_config_refuse("layer_types", types, "but must list a type for each layer", err);
    for (int i = 0; i < config->layers; i++) {
        const json_t *type = json_array_get(types, i);
        const char *name = json_is_string(type) ? json_string_value(type) : "";
        bool sliding = config->sliding[i] = strcmp(name, "sliding_attention") == 0;
        if (!sliding && strcmp(name, "full_attention") != 0)
            return hr_config_refuse(entry, type, HR_CONFIG_UNSUPPORTED, err);
        if (sliding && !config->window)
            return hr_config_refuse(entry, type, "but the model has no sliding window", err);
        if (!sliding && config->window && config->family->windows == HR_WINDOWS_ALL)
            return hr_config_refuse(entry, type, "but this family's window is in every layer", err);
    }
    return true;
}

bool hr_config_read_windows(hr_lm_config *config, const json_t *json, hr_error *err) {
    const json_t *types = hr_json_member(json, "layer_types");
    if (!read_window(config, json, err))
        return false;
    if (types)
        return follow_layer_types(config, types, err);
    return !config->window || follow_window_rule(config, json, err);
}

static bool read_dense_layers(hr_lm_config *config, const json_t *json, hr_error *err) {
    const json_t *dense = hr_json_member(json, "mlp_only_layers");
    int step;
    if (!hr_config_size(json, "decoder_sparse_step", 1, INT32_MAX, &step, err))
        return false;
    for (int i = 0; i < config->layers; i++)
        config->sparse[i] = (i + 1) % step == 0;
    bool ok = !dense || json_is_array(dense);
    for (size_t i = 0; ok && i < json_array_size(dense); i++) {
        const json_t *layer = json_array_get(dense, i);
        ok = is_index(layer);
        if (ok && json_number_value(layer) < config->layers)
            config->sparse[(int)json_number_value(layer)] = false;
    }
    return ok ||
           hr_config_refuse("mlp_only_layers", dense, "but must be a list of layer numbers", err);
}

bool hr_config_read_mixture(hr_lm_config *config, const json_t *json, hr_error *err) {
    hr_mixture *mixture = &config->mixture;
    if (config->family->experts == HR_EXPERTS_NONE)
        return true;
    // Tuned models often have 0 there, which would leave a router that starts anew unbalanced.
    double balance = json_number_value(hr_json_member(json, "router_aux_loss_coef"));
    config->balance = balance > 0 ? balance : usual_balance;
    // transformers takes either name in each of these families.
    const char *key = hr_json_member(json, "num_experts") ? "num_experts" : "num_local_experts";
    if (!hr_config_size(json, key, 0, MAX_EXPERTS, &mixture->count, err) ||
        !hr_config_size(json, "num_experts_per_tok", 0, MAX_EXPERTS, &mixture->chosen, err))
        return false;
    if (mixture->chosen > mixture->count)
        return hr_reject(err, "num_experts_per_tok is %d, but %s is only %d", mixture->chosen, key,
                         mixture->count);
    if (mixture->count * config->layers > MAX_EXPERTS_IN_ALL)
        return hr_reject(err,
                         "%s is %d in each of %d layers, but a model may have at most %d experts; "
                         "choose a smaller one",
                         key, mixture->count, config->layers, MAX_EXPERTS_IN_ALL);
    for (int i = 0; i < config->layers; i++)
        config->sparse[i] = true;
    if (config->family->experts != HR_EXPERTS_ALL)
        return hr_config_size(json, "moe_intermediate_size", 0, HR_CONFIG_MAX_WIDTH, &mixture->ffn,
                              err) &&
               hr_config_switch(json, "norm_topk_prob", &mixture->normalized, err) &&
               (config->family->experts == HR_EXPERTS_PIPELINED ||
                read_dense_layers(config, json, err));
    mixture->ffn = config->ffn;
    mixture->normalized = true;
    return true;
}

static bool read_delay(const hr_lm_config *config, const json_t *json, const char *key, int *delay,
                       hr_error *err) {
    const json_t *value = hr_json_member(json, key);
    if (value && !(is_index(value) && json_number_value(value) <= HR_MAX_DELAY))
        return hr_config_refuse(key, value, "but must be a whole number from 0 to 16", err);
    *delay = (int)json_number_value(value);
    return *delay == 0 || config->pipeline.on ||
           hr_config_refuse(key, value, "but only the model_type pipeline_moe has delays", err);
}

static bool refuse_any(const json_t *json, const char *const *keys, const char *why,
                       hr_error *err) {
    for (; *keys; keys++)
        if (hr_json_member(json, *keys))
            return hr_config_refuse(*keys, hr_json_member(json, *keys), why, err);
    return true;
}

bool hr_config_read_pipeline(hr_lm_config *config, const json_t *json, hr_error *err) {
    hr_pipeline *pipeline = &config->pipeline;
    pipeline->on = config->family->experts == HR_EXPERTS_PIPELINED;
    config->blocks = config->layers;
    if (!read_delay(config, json, "dense_delay", &pipeline->dense_delay, err) ||
        !read_delay(config, json, "expert_delay", &pipeline->expert_delay, err))
        return false;
    if (!pipeline->on)
        return refuse_any(json, (const char *[]){"num_blocks", "routing", NULL},
                          "but only the model_type pipeline_moe has it", err);
    // Its configs are written by hand, and other mixtures have these.
    if (!refuse_any(json,
                    (const char *[]){"mlp_only_layers", "decoder_sparse_step",
                                     "shared_expert_intermediate_size", "shared_intermediate_size",
                                     "residual_multiplier", "attention_multiplier",
                                     "embedding_multiplier", "logits_scaling", NULL},
                    "but pipeline_moe does not have it; leave it out", err))
        return false;
    const char *routing = hr_json_string_at(json, "routing");
    pipeline->routes_early = routing && strcmp(routing, "before_dense") == 0;
    if (!pipeline->routes_early && !(routing && strcmp(routing, "after_dense") == 0))
        return hr_config_refuse("routing", hr_json_member(json, "routing"),
                                "but must be before_dense or after_dense", err);
    return hr_config_size(json, "num_blocks", config->layers, INT32_MAX, &config->blocks, err) &&
           (config->blocks <= config->layers ||
            hr_reject(err, "num_blocks is %d, but num_hidden_layers is only %d", config->blocks,
                      config->layers));
}
