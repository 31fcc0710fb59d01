#include "lm/config.h"

#include "base/file.h"

#include <math.h>

enum { MAX_LAYERS = 1024, MAX_WIDTH = 1 << 18, MAX_COUNT = 1 << 24 };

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

// NULL also for a JSON null.
static json_t *member(const json_t *object, const char *key) {
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

static bool refuse(const char *key, const json_t *value, const char *rule, hr_error *err) {
    hr_buf text = {0};
    if (value)
        hr_json_append(&text, value);
    hr_error_set(err, HR_BAD_INPUT, "%s is %.200s, %s", key, value ? hr_buf_text(&text) : "missing",
                 rule);
    hr_buf_free(&text);
    return false;
}

// A fallback of 0 makes the key required.
static bool read_size(const json_t *json, const char *key, int fallback, int most, int *size,
                      hr_error *err) {
    const json_t *value = member(json, key);
    double number = value ? json_number_value(value) : fallback;
    if (number < 1 || number > most || number != floor(number))
        return refuse(key, value, "but must be a positive whole number of a sane size", err);
    *size = (int)number;
    return true;
}

static bool read_positive(const json_t *json, const char *key, double *number, hr_error *err) {
    *number = json_number_value(member(json, key));
    return *number > 0 || refuse(key, member(json, key), "but must be a positive number", err);
}

static bool read_switch(const json_t *json, const char *key, bool *on, hr_error *err) {
    const json_t *value = member(json, key);
    *on = json_is_true(value);
    return !value || json_is_boolean(value) || refuse(key, value, "but must be true or false", err);
}

static bool refuse_unimplemented(const json_t *json, hr_error *err) {
    static const char *const must_be_off[] = {"quantization_config", "use_sliding_window",
                                              "rope_interleaved", "add_cross_attention",
                                              "scale_attn_by_inverse_layer_idx"};
    static const char *const must_be_on[] = {"scale_attn_weights", "is_causal"};
    static const char advice[] = "which is not supported; choose a model without it";
    for (size_t i = 0; i < HR_COUNT(must_be_off); i++) {
        const json_t *value = member(json, must_be_off[i]);
        if (value && !json_is_false(value))
            return refuse(must_be_off[i], value, advice, err);
    }
    for (size_t i = 0; i < HR_COUNT(must_be_on); i++)
        if (json_is_false(member(json, must_be_on[i])))
            return refuse(must_be_on[i], json_false(), advice, err);
    size_t index;
    json_t *type;
    json_array_foreach(member(json, "layer_types"), index, type) {
        if (!json_is_string(type) || strcmp(json_string_value(type), "full_attention") != 0)
            return refuse("an entry of layer_types", type, advice, err);
    }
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
    return refuse(key, member(json, key), "but only silu and gelu's tanh forms are supported", err);
}

// Llama 3 slows the long wavelengths by `factor`, keeps the short, and blends those between.
static bool scale_as_llama3(hr_lm_config *config, const json_t *rope, hr_error *err) {
    double factor, low, high, original;
    if (!read_positive(rope, "factor", &factor, err) ||
        !read_positive(rope, "low_freq_factor", &low, err) ||
        !read_positive(rope, "high_freq_factor", &high, err) ||
        !read_positive(rope, "original_max_position_embeddings", &original, err))
        return false;
    for (int i = 0; i < config->shape.head_dim / 2; i++) {
        double turns = original * config->frequencies[i] / (2 * M_PI);
        double kept = turns <= low ? 0 : turns >= high ? 1 : (turns - low) / (high - low);
        config->frequencies[i] = (float)(config->frequencies[i] * (kept + (1 - kept) / factor));
    }
    return true;
}

// "" for what is not understood, such as one set of parameters for each type of layer.
static const char *rope_type(const json_t *rope) {
    const json_t *type = member(rope, member(rope, "rope_type") ? "rope_type" : "type");
    if (type)
        return json_is_string(type) ? json_string_value(type) : "";
    return !rope || (json_is_object(rope) && !member(rope, "full_attention")) ? "default" : "";
}

// transformers 5 writes rope_parameters, and earlier ones rope_theta and rope_scaling.
static bool read_rotary(hr_lm_config *config, const json_t *json, hr_error *err) {
    const char *key = member(json, "rope_scaling") ? "rope_scaling" : "rope_parameters";
    const json_t *rope = member(json, key);
    const json_t *share =
        member(member(rope, "partial_rotary_factor") ? rope : json, "partial_rotary_factor");
    if (share && json_number_value(share) != 1)
        return refuse("partial_rotary_factor", share, "but only 1 is supported", err);
    int head_dim = config->shape.head_dim;
    if (head_dim % 2)
        return hr_reject(err, "head_dim is %d, but rotary embeddings need an even one", head_dim);
    double theta, factor = 1;
    if (!read_positive(member(rope, "rope_theta") ? rope : json, "rope_theta", &theta, err))
        return false;
    const char *type = rope_type(rope);
    if (strcmp(type, "linear") == 0 && !read_positive(rope, "factor", &factor, err))
        return hr_fail_in(err, "%s", key);
    for (int i = 0; i < head_dim / 2; i++)
        config->frequencies[i] =
            1 / powf((float)theta, (float)(2 * i) / (float)head_dim) / (float)factor;
    if (strcmp(type, "llama3") == 0)
        return scale_as_llama3(config, rope, err) || hr_fail_in(err, "%s", key);
    return strcmp(type, "default") == 0 || strcmp(type, "linear") == 0 ||
           refuse(key, rope, "but only the types default, linear and llama3 are supported", err);
}

static bool read_shape(hr_lm_config *config, const json_t *json, hr_error *err) {
    const hr_config_keys *keys = config->family->keys;
    hr_head_shape *shape = &config->shape;
    bool fused = !config->family->names->projections[HR_QKV][1];
    const json_t *optional = fused ? NULL : json;
    if (!read_size(json, keys->layers, 0, MAX_LAYERS, &config->layers, err) ||
        !read_size(json, keys->hidden, 0, MAX_WIDTH / 4, &config->hidden, err) ||
        !read_size(json, keys->ffn, fused ? 4 * config->hidden : 0, MAX_WIDTH, &config->ffn, err) ||
        !read_size(json, "vocab_size", 0, MAX_COUNT, &config->vocab, err) ||
        !read_size(json, keys->context, 0, MAX_COUNT, &config->context, err) ||
        !read_size(json, keys->heads, 0, MAX_WIDTH / HR_MAX_HEAD_DIM, &shape->heads, err) ||
        !read_size(optional, "num_key_value_heads", shape->heads, shape->heads, &shape->kv_heads,
                   err) ||
        !read_size(optional, "head_dim", config->hidden / shape->heads, HR_MAX_HEAD_DIM,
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

void hr_stop_set_read(hr_stop_set *set, const json_t *json) {
    const json_t *ids = member(json, "eos_token_id");
    for (size_t i = 0; i < (json_is_array(ids) ? json_array_size(ids) : 1); i++) {
        const json_t *id = json_is_array(ids) ? json_array_get(ids, i) : ids;
        if (json_is_integer(id) && json_integer_value(id) < MAX_COUNT)
            hr_stop_set_add(set, (int32_t)json_integer_value(id));
    }
}

static bool read_all(hr_lm_config *config, const json_t *json, hr_error *err) {
    const hr_family *family = config->family;
    double epsilon;
    bool attention_bias, mlp_bias;
    if (!refuse_unimplemented(json, err) || !read_shape(config, json, err) ||
        !read_nonlinearity(config, json, err) ||
        !read_positive(json, family->keys->epsilon, &epsilon, err) ||
        !read_switch(json, "tie_word_embeddings", &config->tied, err) ||
        !read_switch(json, "attention_bias", &attention_bias, err) ||
        !read_switch(json, "mlp_bias", &mlp_bias, err))
        return false;
    config->epsilon = (float)epsilon;
    for (int i = 0; i < HR_PROJECTIONS; i++)
        config->bias[i] = family->bias[i] == HR_BIAS_BY_CONFIG
                              ? (i < HR_MLP_IN ? attention_bias : mlp_bias)
                              : family->bias[i] == HR_BIAS_ALWAYS;
    hr_stop_set_read(&config->stop, json);
    config->rotary = !family->names->positions;
    return !config->rotary || read_rotary(config, json, err);
}

bool hr_lm_config_parse(hr_lm_config *config, const json_t *json, hr_error *err) {
    hr_buf known = {0};
    hr_buf_puts(&known, "but the supported families are ");
    *config =
        (hr_lm_config){.family = hr_family_find(hr_json_string_at(json, "model_type"), &known)};
    bool ok = config->family ||
              refuse("model_type", member(json, "model_type"), hr_buf_text(&known), err);
    hr_buf_free(&known);
    json_t *filled = NULL;
    ok = ok &&
         hr_json_parse(config->family->defaults, strlen(config->family->defaults), &filled, err) &&
         (json_object_update(filled, (json_t *)json) == 0 || hr_no_memory(err)) &&
         read_all(config, filled, err);
    json_decref(filled);
    return ok;
}
