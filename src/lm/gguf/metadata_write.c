// A model's config as GGUF metadata.
#include "lm/gguf/architecture.h"

#include <math.h>
#include <stdio.h>

typedef struct {
    json_t *metadata;
    const char *architecture;
    bool failed;
} writer;

static void put(writer *out, const char *key, json_t *value) {
    char full[96];
    snprintf(full, sizeof full, "%s.%s", out->architecture, key);
    out->failed |= json_object_set_new(out->metadata, full, value) != 0;
}

// Every period-th layer has no window. 0 if the layers follow no such pattern.
static int window_period(const hr_lm_config *config) {
    int period = 1;
    while (period <= config->layers && config->sliding[period - 1])
        period++;
    for (int i = 0; i < config->layers; i++)
        if (config->sliding[i] != ((i + 1) % period != 0))
            return 0;
    return period;
}

static bool find_divisors(const hr_rope *rope, const float *frequencies, int head_dim,
                          float *divisors) {
    bool divided = false;
    for (int i = 0; i < head_dim / 2; i++) {
        divisors[i] = hr_rope_frequency(rope, i, head_dim) / frequencies[i];
        divided |= divisors[i] != 1;
    }
    return divided;
}

static const char *gemma_obstacle(const hr_lm_config *config) {
    float unused[HR_MAX_HEAD_DIM / 2];
    int scalar = hr_gguf_gemma_scalar(config->layers, config->hidden, config->shape);
    if (config->scales.attention != (float)(1 / sqrt(scalar)))
        return "this query_pre_attn_scalar";
    if (!window_period(config))
        return "layer_types that do not repeat";
    if (config->local_rope.factor != 1 ||
        find_divisors(&config->local_rope, config->local_frequencies, config->shape.head_dim,
                      unused))
        return "rope scaling in sliding layers";
    return NULL;
}

// What llama.cpp's graph for the architecture lacks, or NULL.
static const char *obstacle(const hr_gguf_architecture *architecture, const hr_lm_config *config,
                            bool divided) {
    const hr_family *family = config->family;
    if (config->nonlinearity != architecture->nonlinearity)
        return "this activation function";
    if (!architecture->as_llama && divided)
        return "this type of rope scaling";
    if (!architecture->as_llama && config->bias[HR_QKV] && family->bias[HR_QKV] != HR_BIAS_ALWAYS)
        return "attention_bias";
    if (strcmp(architecture->name, "qwen2") == 0 &&
        config->shape.heads * config->shape.head_dim != config->hidden)
        return "this head_dim";
    if (architecture->experts && !config->mixture.normalized)
        return "norm_topk_prob off";
    for (int i = 0; i < config->layers; i++) {
        if (config->sliding[i] && !family->local_rotary && config->window < config->context)
            return "a sliding window";
        if (architecture->experts && !config->sparse[i])
            return "dense layers";
    }
    return family->scales == HR_SCALES_GEMMA ? gemma_obstacle(config) : NULL;
}

static void put_geometry(writer *out, const hr_lm_config *config) {
    put(out, "vocab_size", json_integer(config->vocab));
    put(out, "context_length", json_integer(config->context));
    put(out, "block_count", json_integer(config->layers));
    put(out, "embedding_length", json_integer(config->hidden));
    put(out, "feed_forward_length", json_integer(config->ffn));
    put(out, "attention.head_count", json_integer(config->shape.heads));
    put(out, "attention.head_count_kv", json_integer(config->shape.kv_heads));
    put(out, "attention.key_length", json_integer(config->shape.head_dim));
    put(out, "attention.value_length", json_integer(config->shape.head_dim));
    put(out,
        config->family->layer_norm ? "attention.layer_norm_epsilon"
                                   : "attention.layer_norm_rms_epsilon",
        json_real(config->epsilon));
}

static void put_rotary(writer *out, const hr_lm_config *config) {
    put(out, "rope.dimension_count", json_integer(config->shape.head_dim));
    put(out, "rope.freq_base", json_real(config->rope.theta));
    if (config->rope.factor != 1) {
        put(out, "rope.scaling.type", json_string("linear"));
        put(out, "rope.scaling.factor", json_real(config->rope.factor));
    }
    if (config->family->local_rotary && window_period(config) > 1) {
        put(out, "rope.freq_base_swa", json_real(config->local_rope.theta));
        put(out, "attention.sliding_window", json_integer(config->window));
        put(out, "attention.sliding_window_pattern", json_integer(window_period(config)));
    }
}

static void put_mixture(writer *out, const hr_lm_config *config) {
    put(out, "expert_count", json_integer(config->mixture.count));
    put(out, "expert_used_count", json_integer(config->mixture.chosen));
    if (config->family->experts == HR_EXPERTS_BY_CONFIG)
        put(out, "expert_feed_forward_length", json_integer(config->mixture.ffn));
    if (config->family->scales == HR_SCALES_GRANITE) {
        put(out, "embedding_scale", json_real(config->scales.embedding));
        put(out, "attention.scale", json_real(config->scales.attention));
        put(out, "residual_scale", json_real(config->scales.residual));
        put(out, "logit_scale", json_real(1.0 / config->scales.logits));
    }
}

bool hr_gguf_write_config(json_t *metadata, const hr_lm_config *config,
                          float divisors[HR_MAX_HEAD_DIM / 2], bool *divided, hr_error *err) {
    static const char advice[] = "export it as a folder, with --merge in place of --gguf";
    const hr_gguf_architecture *architecture = hr_gguf_architecture_of(config->family);
    if (!architecture)
        return hr_reject(err, "a %s model cannot be written as GGUF; %s",
                         config->family->model_type, advice);
    *divided = config->rotary &&
               find_divisors(&config->rope, config->frequencies, config->shape.head_dim, divisors);
    const char *lacking = obstacle(architecture, config, *divided);
    if (lacking)
        return hr_reject(err, "llama.cpp cannot run a %s model with %s; %s", architecture->name,
                         lacking, advice);
    writer out = {metadata, "general", false};
    put(&out, "architecture", json_string(architecture->name));
    out.architecture = architecture->name;
    put_geometry(&out, config);
    if (config->rotary)
        put_rotary(&out, config);
    if (architecture->experts)
        put_mixture(&out, config);
    return !out.failed || hr_no_memory(err);
}
