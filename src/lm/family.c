#include "lm/config.h"

static const hr_config_keys llama_keys = {
    .layers = "num_hidden_layers",
    .hidden = "hidden_size",
    .ffn = "intermediate_size",
    .heads = "num_attention_heads",
    .context = "max_position_embeddings",
    .epsilon = "rms_norm_eps",
    .activation = "hidden_act",
};

static const hr_module_names llama_names = {
    .prefix = "model.",
    .layers = "layers",
    .embedding = "embed_tokens",
    .final_norm = "norm",
    .attention_norm = "input_layernorm",
    .mlp_norm = "post_attention_layernorm",
    .projections = {{"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"},
                    {"self_attn.o_proj"},
                    {"mlp.gate_proj", "mlp.up_proj"},
                    {"mlp.down_proj"}},
};

static const hr_config_keys gpt2_keys = {
    .layers = "n_layer",
    .hidden = "n_embd",
    .ffn = "n_inner",
    .heads = "n_head",
    .context = "n_positions",
    .epsilon = "layer_norm_epsilon",
    .activation = "activation_function",
};

static const hr_module_names gpt2_names = {
    .prefix = "transformer.",
    .layers = "h",
    .embedding = "wte",
    .positions = "wpe",
    .final_norm = "ln_f",
    .attention_norm = "ln_1",
    .mlp_norm = "ln_2",
    .projections = {{"attn.c_attn"}, {"attn.c_proj"}, {"mlp.c_fc"}, {"mlp.c_proj"}},
};

#define LLAMA_DEFAULTS "\"rms_norm_eps\": 1e-6, \"hidden_act\": \"silu\", \"rope_theta\": 10000"

static const hr_family families[] = {
    {
        .model_type = "llama",
        .keys = &llama_keys,
        .names = &llama_names,
        .defaults = "{" LLAMA_DEFAULTS ", \"max_position_embeddings\": 2048}",
        .bias = {HR_BIAS_BY_CONFIG, HR_BIAS_BY_CONFIG, HR_BIAS_BY_CONFIG, HR_BIAS_BY_CONFIG},
    },
    {
        .model_type = "qwen2",
        .keys = &llama_keys,
        .names = &llama_names,
        .defaults = "{" LLAMA_DEFAULTS ", \"max_position_embeddings\": 32768}",
        .bias = {HR_BIAS_ALWAYS},
    },
    {
        .model_type = "qwen3",
        .keys = &llama_keys,
        .names = &llama_names,
        .defaults = "{" LLAMA_DEFAULTS ", \"max_position_embeddings\": 32768, \"head_dim\": 128}",
        .bias = {HR_BIAS_BY_CONFIG, HR_BIAS_BY_CONFIG},
        .head_norms = true,
    },
    {
        .model_type = "gpt2",
        .keys = &gpt2_keys,
        .names = &gpt2_names,
        .defaults = "{\"layer_norm_epsilon\": 1e-5, \"activation_function\": \"gelu_new\","
                    " \"n_positions\": 1024, \"tie_word_embeddings\": true}",
        .bias = {HR_BIAS_ALWAYS, HR_BIAS_ALWAYS, HR_BIAS_ALWAYS, HR_BIAS_ALWAYS},
        .layer_norm = true,
        .transposed = true,
    },
};

const hr_family *hr_family_find(const char *model_type, hr_buf *known) {
    for (size_t i = 0; i < HR_COUNT(families); i++) {
        if (model_type && strcmp(families[i].model_type, model_type) == 0)
            return &families[i];
        hr_buf_printf(known, "%s%s", i ? ", " : "", families[i].model_type);
    }
    return NULL;
}
