#include "lm/config.h"
#include "lm/names.h"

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

static const hr_config_keys gemma3_keys = {
    .layers = "num_hidden_layers",
    .hidden = "hidden_size",
    .ffn = "intermediate_size",
    .heads = "num_attention_heads",
    .context = "max_position_embeddings",
    .epsilon = "rms_norm_eps",
    .activation = "hidden_activation",
};

static const hr_module_names gemma3_names = {
    .prefix = "model.",
    .layers = "layers",
    .embedding = "embed_tokens",
    .final_norm = "norm",
    .attention_norm = "input_layernorm",
    .attention_post_norm = "post_attention_layernorm",
    .mlp_norm = "pre_feedforward_layernorm",
    .mlp_post_norm = "post_feedforward_layernorm",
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
#define QWEN_DEFAULTS                                                                              \
    LLAMA_DEFAULTS ", \"max_position_embeddings\": 32768, \"sliding_window\": 4096, "              \
                   "\"max_window_layers\": 28"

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
        .defaults = "{" QWEN_DEFAULTS "}",
        .bias = {HR_BIAS_ALWAYS},
        .windows = HR_WINDOWS_LATE,
        .window_switch = true,
    },
    {
        .model_type = "qwen3",
        .keys = &llama_keys,
        .names = &llama_names,
        .defaults = "{" QWEN_DEFAULTS ", \"head_dim\": 128}",
        .bias = {HR_BIAS_BY_CONFIG, HR_BIAS_BY_CONFIG},
        .windows = HR_WINDOWS_LATE,
        .window_switch = true,
        .head_norms = true,
    },
    {
        .model_type = "qwen3_moe",
        .keys = &llama_keys,
        .names = &llama_names,
        .defaults = "{" QWEN_DEFAULTS ", \"num_key_value_heads\": 4, \"intermediate_size\": 6144,"
                    " \"num_local_experts\": 128, \"num_experts_per_tok\": 8,"
                    " \"moe_intermediate_size\": 768}",
        .bias = {HR_BIAS_BY_CONFIG, HR_BIAS_BY_CONFIG},
        .windows = HR_WINDOWS_ALL,
        .experts = HR_EXPERTS_BY_CONFIG,
        .window_switch = true,
        .head_norms = true,
    },
    {
        .model_type = "mixtral",
        .keys = &llama_keys,
        .names = &llama_names,
        .defaults = "{\"rms_norm_eps\": 1e-5, \"hidden_act\": \"silu\", \"rope_theta\": 1e6,"
                    " \"max_position_embeddings\": 131072, \"num_key_value_heads\": 8,"
                    " \"num_local_experts\": 8, \"num_experts_per_tok\": 2}",
        .windows = HR_WINDOWS_ALL,
        .experts = HR_EXPERTS_ALL,
        .saved_name = hr_mixtral_name,
    },
    {
        .model_type = "granitemoe",
        .keys = &llama_keys,
        .names = &llama_names,
        .defaults = "{" LLAMA_DEFAULTS ", \"max_position_embeddings\": 2048,"
                    " \"num_local_experts\": 8, \"num_experts_per_tok\": 2,"
                    " \"embedding_multiplier\": 1, \"attention_multiplier\": 1,"
                    " \"residual_multiplier\": 1, \"logits_scaling\": 1}",
        .bias = {HR_BIAS_BY_CONFIG, HR_BIAS_BY_CONFIG},
        .experts = HR_EXPERTS_ALL,
        .scales = HR_SCALES_GRANITE,
        .saved_name = hr_granite_name,
    },
    {
        .model_type = "gemma3_text",
        .keys = &gemma3_keys,
        .names = &gemma3_names,
        // The text_config of a multimodal checkpoint leaves out even sizes that have their default.
        .defaults = "{\"vocab_size\": 262208, \"hidden_size\": 2304, \"intermediate_size\": 9216,"
                    " \"num_hidden_layers\": 26, \"num_attention_heads\": 8,"
                    " \"num_key_value_heads\": 4, \"head_dim\": 256, \"rms_norm_eps\": 1e-6,"
                    " \"hidden_activation\": \"gelu_pytorch_tanh\", \"tie_word_embeddings\": true,"
                    " \"max_position_embeddings\": 131072, \"query_pre_attn_scalar\": 256,"
                    " \"sliding_window\": 4096, \"sliding_window_pattern\": 6,"
                    " \"rope_theta\": 1e6, \"rope_local_base_freq\": 1e4, \"eos_token_id\": 1}",
        .bias = {HR_BIAS_BY_CONFIG, HR_BIAS_BY_CONFIG},
        .windows = HR_WINDOWS_PATTERN,
        .scales = HR_SCALES_GEMMA,
        .local_rotary = true,
        .norms_add_one = true,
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
    {
        .model_type = "pipeline_moe",
        .keys = &llama_keys,
        .names = &llama_names,
        .defaults = "{" LLAMA_DEFAULTS ", \"max_position_embeddings\": 2048,"
                    " \"norm_topk_prob\": true, \"routing\": \"before_dense\"}",
        .bias = {HR_BIAS_BY_CONFIG, HR_BIAS_BY_CONFIG, HR_BIAS_BY_CONFIG, HR_BIAS_BY_CONFIG},
        .experts = HR_EXPERTS_PIPELINED,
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
