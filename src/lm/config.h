// A language model's geometry, from its config.json, and the table of families.
#ifndef HR_LM_CONFIG_H
#define HR_LM_CONFIG_H

#include "base/json.h"
#include "nn/activation.h"
#include "nn/attention.h"
#include "nn/experts.h"
#include "nn/linear.h"

typedef enum { HR_QKV, HR_ATTENTION_OUT, HR_MLP_IN, HR_MLP_OUT, HR_PROJECTIONS } hr_projection;

typedef enum { HR_BIAS_NEVER, HR_BIAS_ALWAYS, HR_BIAS_BY_CONFIG } hr_bias_rule;

// Which layers have a sliding window, if the config gives one.
typedef enum {
    HR_WINDOWS_NONE,
    HR_WINDOWS_ALL,
    HR_WINDOWS_LATE,    // layer_types, or those from max_window_layers on
    HR_WINDOWS_PATTERN, // layer_types, or all but the last of each sliding_window_pattern
} hr_window_rule;

// Mixtures have num_local_experts (or num_experts) and num_experts_per_tok.
typedef enum {
    HR_EXPERTS_NONE,
    HR_EXPERTS_ALL,       // in every layer, of intermediate_size, and normalised
    HR_EXPERTS_BY_CONFIG, // mlp_only_layers, decoder_sparse_step, moe_intermediate_size and
                          // norm_topk_prob
    HR_EXPERTS_PIPELINED, // in every layer beside the dense block, with the keys of hr_pipeline
} hr_expert_rule;

typedef enum {
    HR_SCALES_USUAL,
    HR_SCALES_GRANITE, // embedding_, attention_ and residual_multiplier, and logits_scaling
    HR_SCALES_GEMMA,   // query_pre_attn_scalar, and embeddings times the root of their width
} hr_scale_rule;

// The keys under which a family's config.json gives each figure.
typedef struct {
    const char *layers, *hidden, *ffn, *heads, *context, *epsilon, *activation;
} hr_config_keys;

// The names of modules, as transformers has them, less `prefix`. NULL is a module not there.
typedef struct {
    const char *prefix, *layers, *embedding, *positions, *final_norm;
    const char *attention_norm, *mlp_norm;
    const char *attention_post_norm, *mlp_post_norm; // on what a block adds to the stream
    const char *projections[HR_PROJECTIONS][HR_MAX_PARTS];
} hr_module_names;

typedef struct {
    const char *model_type;
    const hr_config_keys *keys;
    const hr_module_names *names;
    const char *defaults; // JSON: what transformers assumes for keys that a config leaves out
    hr_bias_rule bias[HR_PROJECTIONS];
    hr_window_rule windows;
    hr_expert_rule experts;
    hr_scale_rule scales;
    // As in hr_weights, for a mixture that was not published with Qwen's names.
    bool (*saved_name)(const char *name, hr_tensor_name *saved);
    bool window_switch; // no window without use_sliding_window
    bool local_rotary;  // layers with a window have frequencies of their own
    bool norms_add_one; // to their weights
    bool layer_norm;    // with a bias, in place of RMSNorm
    bool head_norms;    // on queries and keys
    bool transposed;    // projections are stored as [in, out]
} hr_family;

enum { HR_MAX_STOP_TOKENS = 16, HR_MAX_LAYERS = 1024, HR_MAX_DELAY = 16 };

typedef struct {
    int32_t ids[HR_MAX_STOP_TOKENS];
    int count;
} hr_stop_set;

// Factors on embeddings, attention scores, what each block adds to the stream, and logits.
typedef struct {
    float embedding, attention, residual, logits;
} hr_scales;

// Rotary positions, with linear scaling by `factor` and before any other kind.
typedef struct {
    float theta, factor;
} hr_rope;

float hr_rope_frequency(const hr_rope *rope, int index, int head_dim);

// docs/pipeline.md has the definitions. All is zero in the other families.
typedef struct {
    bool on;
    bool routes_early; // from the stream before the dense block adds to it
    int dense_delay, expert_delay;
} hr_pipeline;

typedef struct {
    const hr_family *family;
    int blocks; // of weights; layer i has number i % blocks
    int layers, hidden, ffn, vocab, context;
    hr_head_shape shape;
    float epsilon;
    hr_nonlinearity nonlinearity;
    bool bias[HR_PROJECTIONS];
    bool tied;
    bool rotary;
    bool multimodal; // the text model of a checkpoint that also sees images
    float frequencies[HR_MAX_HEAD_DIM / 2], local_frequencies[HR_MAX_HEAD_DIM / 2];
    hr_rope rope, local_rope;
    hr_scales scales;
    int window;         // the positions that a sliding layer sees, its own included
    hr_mixture mixture; // of a sparse layer; `count` is 0 in other families
    hr_pipeline pipeline;
    double balance; // the coefficient of a mixture's balancing loss in pretraining
    bool sliding[HR_MAX_LAYERS], sparse[HR_MAX_LAYERS];
    hr_stop_set stop;
} hr_lm_config;

static inline bool hr_has_dense_block(const hr_lm_config *config, int layer) {
    return config->pipeline.on || !config->sparse[layer];
}

// From config.json. A key that would change the computation and is not implemented is refused by
// name.
bool hr_lm_config_parse(hr_lm_config *config, const json_t *json, hr_error *err);

// A new config for the text model alone. For most checkpoints that is a copy.
bool hr_lm_config_text_model(json_t **out, const json_t *json, hr_error *err);

// NULL for an unknown type, and then `known` gets the list of those there are.
const hr_family *hr_family_find(const char *model_type, hr_buf *known);

// Ignores a negative id.
void hr_stop_set_add(hr_stop_set *set, int32_t id);
// Adds the "eos_token_id" of a config.json or a generation_config.json.
void hr_stop_set_read(hr_stop_set *set, const json_t *json);
bool hr_stop_set_has(const hr_stop_set *set, int32_t id);

#endif
