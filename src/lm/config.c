#include "lm/config.h"

#include "lm/config_read.h"

#include <math.h>

void hr_stop_set_add(hr_stop_set *set, int32_t id) {
    if (id >= 0 && set->count < HR_MAX_STOP_TOKENS && !hr_stop_set_has(set, id))
        set->ids[set->count++] = id;
}

bool hr_stop_set_has(const hr_stop_set *set, int32_t id) {
    for (int i = 0; i < set->count; i++)
        if (set->ids[i] == id)
            return true;
    return false;
}

static bool refuse_unimplemented(const json_t *json, hr_error *err) {
    static const char *const must_be_off[] = {
        "quantization_config",        "rope_interleaved",
        "add_cross_attention",        "scale_attn_by_inverse_layer_idx",
        "attn_logit_softcapping",     "final_logit_softcapping",
        "use_bidirectional_attention"};
    static const char *const must_be_on[] = {"scale_attn_weights", "is_causal"};
    for (size_t i = 0; i < HR_COUNT(must_be_off); i++) {
        const json_t *value = hr_json_member(json, must_be_off[i]);
        if (value && !json_is_false(value))
            return hr_config_refuse(must_be_off[i], value, HR_CONFIG_UNSUPPORTED, err);
    }
    for (size_t i = 0; i < HR_COUNT(must_be_on); i++)
        if (json_is_false(hr_json_member(json, must_be_on[i])))
            return hr_config_refuse(must_be_on[i], json_false(), HR_CONFIG_UNSUPPORTED, err);
    return true;
}

static bool read_nonlinearity(hr_lm_config *config, const json_t *json, hr_error *err) {
    static const struct {
        const char *name;
        hr_nonlinearity function;
    } known[] = {{"silu", HR_SILU},
                 {"swish", HR_SILU},
                 {"gelu_new", HR_GELU_TANH},
                 {"gelu_fast", HR_GELU_TANH},
                 {"gelu_pytorch_tanh", HR_GELU_TANH}};
    const char *key = config->family->keys->activation, *name = hr_json_string_at(json, key);
    for (size_t i = 0; name && i < HR_COUNT(known); i++) {
        config->nonlinearity = known[i].function;
        if (strcmp(name, known[i].name) == 0)
            return true;
    }
    return hr_config_refuse(key, hr_json_member(json, key),
                            "but only silu and gelu's tanh forms are supported", err);
}

static bool read_shape(hr_lm_config *config, const json_t *json, hr_error *err) {
    const hr_config_keys *keys = config->family->keys;
    hr_head_shape *shape = &config->shape;
    bool fused = !config->family->names->projections[HR_QKV][1];
    const json_t *optional = fused ? NULL : json;
    if (!hr_config_size(json, keys->layers, 0, HR_MAX_LAYERS, &config->layers, err) ||
        !hr_config_size(json, keys->hidden, 0, HR_CONFIG_MAX_WIDTH / 4, &config->hidden, err) ||
        !hr_config_size(json, keys->ffn, fused ? 4 * config->hidden : 0, HR_CONFIG_MAX_WIDTH,
                        &config->ffn, err) ||
        !hr_config_size(json, "vocab_size", 0, HR_CONFIG_MAX_COUNT, &config->vocab, err) ||
        !hr_config_size(json, keys->context, 0, HR_CONFIG_MAX_COUNT, &config->context, err) ||
        !hr_config_size(json, keys->heads, 0, HR_CONFIG_MAX_WIDTH / HR_MAX_HEAD_DIM, &shape->heads,
                        err) ||
        !hr_config_size(optional, "num_key_value_heads", shape->heads, shape->heads,
                        &shape->kv_heads, err) ||
        !hr_config_size(optional, "head_dim", config->hidden / shape->heads, HR_MAX_HEAD_DIM,
                        &shape->head_dim, err))
        return false;
    if (fused && config->hidden % shape->heads)
        return hr_reject(err, "%s is %d, which does not divide %s", keys->heads, shape->heads,
                         keys->hidden);
    if (shape->heads % shape->kv_heads)
        return hr_reject(err, "num_key_value_heads is %d, which does not divide the %d heads",
                         shape->kv_heads, shape->heads);
    return true;
}

static bool read_scales(hr_lm_config *config, const json_t *json, hr_error *err) {
    double embedding = 1, residual = 1, logit_divisor = 1, attention, queries;
    hr_scale_rule rule = config->family->scales;
    if (rule == HR_SCALES_GRANITE) {
        if (!hr_config_positive(json, "embedding_multiplier", &embedding, err) ||
            !hr_config_positive(json, "attention_multiplier", &attention, err) ||
            !hr_config_positive(json, "residual_multiplier", &residual, err) ||
            !hr_config_positive(json, "logits_scaling", &logit_divisor, err))
            return false;
    } else if (rule == HR_SCALES_GEMMA) {
        if (!hr_config_positive(json, "query_pre_attn_scalar", &queries, err))
            return false;
        embedding = sqrt(config->hidden);
        attention = 1 / sqrt(queries);
    } else {
        attention = 1 / sqrtf((float)config->shape.head_dim);
    }
    config->scales = (hr_scales){(float)embedding, (float)attention, (float)residual,
                                 (float)(1 / logit_divisor)};
    return true;
}

void hr_stop_set_read(hr_stop_set *set, const json_t *json) {
    const json_t *ids = hr_json_member(json, "eos_token_id");
    for (size_t i = 0; i < (json_is_array(ids) ? json_array_size(ids) : 1); i++) {
        const json_t *id = json_is_array(ids) ? json_array_get(ids, i) : ids;
        if (json_is_integer(id) && json_integer_value(id) < HR_CONFIG_MAX_COUNT)
            hr_stop_set_add(set, (int32_t)json_integer_value(id));
    }
}

static bool read_all(hr_lm_config *config, const json_t *json, hr_error *err) {
    const hr_family *family = config->family;
    double epsilon;
    bool attention_bias, mlp_bias;
    if (!refuse_unimplemented(json, err) || !read_shape(config, json, err) ||
        !read_nonlinearity(config, json, err) || !read_scales(config, json, err) ||
        !hr_config_read_windows(config, json, err) || !hr_config_read_mixture(config, json, err) ||
        !hr_config_read_pipeline(config, json, err) ||
        !hr_config_positive(json, family->keys->epsilon, &epsilon, err) ||
        !hr_config_switch(json, "tie_word_embeddings", &config->tied, err) ||
        !hr_config_switch(json, "attention_bias", &attention_bias, err) ||
        !hr_config_switch(json, "mlp_bias", &mlp_bias, err))
        return false;
    config->epsilon = (float)epsilon;
    for (int i = 0; i < HR_PROJECTIONS; i++)
        config->bias[i] = family->bias[i] == HR_BIAS_BY_CONFIG
                              ? (i < HR_MLP_IN ? attention_bias : mlp_bias)
                              : family->bias[i] == HR_BIAS_ALWAYS;
    hr_stop_set_read(&config->stop, json);
    config->rotary = !family->names->positions;
    return !config->rotary || hr_config_read_rotary(config, json, err);
}

static bool parse_text(hr_lm_config *config, const json_t *json, hr_error *err) {
    hr_buf known = {0};
    hr_buf_puts(&known, "but the supported families are ");
    *config =
        (hr_lm_config){.family = hr_family_find(hr_json_string_at(json, "model_type"), &known)};
    bool ok = config->family || hr_config_refuse("model_type", hr_json_member(json, "model_type"),
                                                 hr_buf_text(&known), err);
    hr_buf_free(&known);
    json_t *filled = NULL;
    ok = ok &&
         hr_json_parse(config->family->defaults, strlen(config->family->defaults), &filled, err) &&
         (json_object_update(filled, (json_t *)json) == 0 || hr_no_memory(err)) &&
         read_all(config, filled, err);
    json_decref(filled);
    return ok;
}

static bool is_multimodal(const json_t *json) {
    const char *type = hr_json_string_at(json, "model_type");
    return type && strcmp(type, "gemma3") == 0;
}

bool hr_lm_config_text_model(json_t **out, const json_t *json, hr_error *err) {
    static const char *const outer_keys[] = {"eos_token_id", "tie_word_embeddings",
                                             "quantization_config"};
    bool multimodal = is_multimodal(json);
    const json_t *inner = multimodal ? hr_json_member(json, "text_config") : json;
    *out = NULL;
    if (multimodal && !json_is_object(inner))
        return hr_config_refuse("text_config", inner, "but must describe the text model", err);
    json_t *text = json_copy((json_t *)inner);
    bool ok = text;
    for (size_t i = 0; multimodal && i < HR_COUNT(outer_keys); i++) {
        json_t *value = hr_json_member(json, outer_keys[i]);
        ok = ok && (!value || json_object_set(text, outer_keys[i], value) == 0);
    }
    if (ok && multimodal)
        ok = json_object_update_new(text, json_pack("{s:s,s:[s]}", "model_type", "gemma3_text",
                                                    "architectures", "Gemma3ForCausalLM")) == 0;
    if (ok)
        *out = text;
    else
        json_decref(text);
    return ok || hr_no_memory(err);
}

bool hr_lm_config_parse(hr_lm_config *config, const json_t *json, hr_error *err) {
    json_t *text;
    bool ok = hr_lm_config_text_model(&text, json, err) && parse_text(config, text, err);
    config->multimodal = is_multimodal(json);
    json_decref(text);
    return ok;
}
