// The frequencies of the rotary position embedding.
#include "lm/config_read.h"

#include <math.h>

float hr_rope_frequency(const hr_rope *rope, int index, int head_dim) {
    return 1 / powf(rope->theta, (float)(2 * index) / (float)head_dim) / rope->factor;
}

// With one list for every length, longrope is GGUF's rope_freqs: a divisor for each frequency.
static bool scale_by_list(float *frequencies, int count, const json_t *rope, hr_error *err) {
    const json_t *list = hr_json_member(rope, "short_factor");
    bool ok = json_array_size(list) == (size_t)count &&
              json_equal(list, hr_json_member(rope, "long_factor")) &&
              json_number_value(hr_json_member(rope, "attention_factor")) == 1;
    for (int i = 0; ok && i < count; i++) {
        float divisor = (float)json_number_value(json_array_get(list, (size_t)i));
        ok = divisor > 0;
        frequencies[i] /= ok ? divisor : 1;
    }
    return ok || hr_reject(err, "longrope is supported only with an attention_factor of 1, and one "
                                "list of positive numbers as short_factor and long_factor");
}

// Llama 3 slows the long wavelengths by `factor`, keeps the short, and blends those between.
static bool scale_as_llama3(float *frequencies, int count, const json_t *rope, hr_error *err) {
    double factor, low, high, original;
    if (!hr_config_positive(rope, "factor", &factor, err) ||
        !hr_config_positive(rope, "low_freq_factor", &low, err) ||
        !hr_config_positive(rope, "high_freq_factor", &high, err) ||
        !hr_config_positive(rope, "original_max_position_embeddings", &original, err))
        return false;
    for (int i = 0; i < count; i++) {
        double turns = original * frequencies[i] / (2 * M_PI);
        double kept = turns <= low ? 0 : turns >= high ? 1 : (turns - low) / (high - low);
        frequencies[i] = (float)(frequencies[i] * (kept + (1 - kept) / factor));
    }
    return true;
}

// "" for what is not understood, such as one set of parameters for each type of layer.
static const char *rope_type(const json_t *rope) {
    const json_t *type =
        hr_json_member(rope, hr_json_member(rope, "rope_type") ? "rope_type" : "type");
    if (type)
        return json_is_string(type) ? json_string_value(type) : "";
    return !rope || (json_is_object(rope) && !hr_json_member(rope, "full_attention")) ? "default"
                                                                                      : "";
}

// `rope` is the object under `key`, if there is one; what it leaves out comes from the config.
static bool read_frequencies(float *frequencies, hr_rope *plain, int head_dim, const json_t *json,
                             const char *key, const json_t *rope, const char *theta_key,
                             hr_error *err) {
    const json_t *share = hr_json_member(
        hr_json_member(rope, "partial_rotary_factor") ? rope : json, "partial_rotary_factor");
    if (share && json_number_value(share) != 1)
        return hr_config_refuse("partial_rotary_factor", share, "but only 1 is supported", err);
    double theta, factor = 1;
    bool own = hr_json_member(rope, "rope_theta");
    if (!hr_config_positive(own ? rope : json, own ? "rope_theta" : theta_key, &theta, err))
        return false;
    const char *type = rope_type(rope);
    if (strcmp(type, "linear") == 0 && !hr_config_positive(rope, "factor", &factor, err))
        return hr_fail_in(err, "%s", key);
    *plain = (hr_rope){(float)theta, (float)factor};
    for (int i = 0; i < head_dim / 2; i++)
        frequencies[i] = hr_rope_frequency(plain, i, head_dim);
    if (strcmp(type, "longrope") == 0)
        return scale_by_list(frequencies, head_dim / 2, rope, err) || hr_fail_in(err, "%s", key);
    if (strcmp(type, "llama3") == 0)
        return scale_as_llama3(frequencies, head_dim / 2, rope, err) || hr_fail_in(err, "%s", key);
    return strcmp(type, "default") == 0 || strcmp(type, "linear") == 0 ||
           hr_config_refuse(key, rope,
                            "but only the types default, linear and llama3 are supported", err);
}

// rope_scaling is for the layers without a window, and goes over what rope_parameters has for them.
static bool read_by_layer_type(hr_lm_config *config, const json_t *json, hr_error *err) {
    static const char key[] = "rope_parameters";
    const json_t *both = hr_json_member(json, key);
    json_t *full = hr_json_member(both, "full_attention");
    const json_t *local = hr_json_member(both, "sliding_attention");
    if (both && !full && !local)
        return hr_config_refuse(key, both, "but must have full_attention and sliding_attention",
                                err);
    json_t *scaling = hr_json_member(json, "rope_scaling"),
           *rope = json_copy(scaling ? scaling : full);
    if (json_is_object(rope) && json_is_object(full))
        json_object_update_missing(rope, full);
    int head_dim = config->shape.head_dim;
    bool ok = (rope || !(scaling || full) || hr_no_memory(err)) &&
              read_frequencies(config->frequencies, &config->rope, head_dim, json,
                               scaling ? "rope_scaling" : key, rope, "rope_theta", err) &&
              read_frequencies(config->local_frequencies, &config->local_rope, head_dim, json, key,
                               local, "rope_local_base_freq", err);
    json_decref(rope);
    return ok;
}

// transformers 5 writes rope_parameters, and earlier ones rope_theta and rope_scaling.
bool hr_config_read_rotary(hr_lm_config *config, const json_t *json, hr_error *err) {
    int head_dim = config->shape.head_dim;
    if (head_dim % 2)
        return hr_reject(err, "head_dim is %d, but rotary embeddings need an even one", head_dim);
    if (config->family->local_rotary)
        return read_by_layer_type(config, json, err);
    const char *key = hr_json_member(json, "rope_scaling") ? "rope_scaling" : "rope_parameters";
    return read_frequencies(config->frequencies, &config->rope, head_dim, json, key,
                            hr_json_member(json, key), "rope_theta", err);
}
