#include "lm/gguf/architecture.h"

#include <stdio.h>
#include <stdlib.h>

const hr_gguf_architecture hr_gguf_architectures[] = {
    {"llama", "llama", "LlamaForCausalLM", HR_SILU, .as_llama = true},
    {"llama", "mixtral", "MixtralForCausalLM", HR_SILU, .experts = true, .as_llama = true},
    {"qwen2", "qwen2", "Qwen2ForCausalLM", HR_SILU, .experts = false},
    {"qwen3", "qwen3", "Qwen3ForCausalLM", HR_SILU, .experts = false},
    {"qwen3moe", "qwen3_moe", "Qwen3MoeForCausalLM", HR_SILU, .experts = true},
    {"granitemoe", "granitemoe", "GraniteMoeForCausalLM", HR_SILU, .experts = true,
     .as_llama = true},
    {"gemma3", "gemma3_text", "Gemma3ForCausalLM", HR_GELU_TANH, .experts = false},
    {"gpt2", "gpt2", "GPT2LMHeadModel", HR_GELU_TANH, .experts = false},
    {0},
};

const char *const hr_gguf_stop_keys[3] = {
    "tokenizer.ggml.eos_token_id", "tokenizer.ggml.eot_token_id", "tokenizer.ggml.eom_token_id"};

const hr_gguf_architecture *hr_gguf_architecture_of(const hr_family *family) {
    for (const hr_gguf_architecture *each = hr_gguf_architectures; each->name; each++)
        if (strcmp(each->model_type, family->model_type) == 0)
            return each;
    return NULL;
}

// llama.cpp knows the 27B model, the one exception, by its depth.
int hr_gguf_gemma_scalar(int layers, int hidden, hr_head_shape shape) {
    return layers == 62 ? hidden / shape.heads : shape.head_dim;
}

typedef struct {
    const char *module; // transformers' name, or NULL in a family without it
    const char *name;
    enum { PLAIN, NORM, ROTATED } role;
} pairing;

// Steps over `word` and the dot after it, if they come next.
static bool skip(const char **at, const char *word) {
    size_t size = word ? strlen(word) : 0;
    bool found = word && strncmp(*at, word, size) == 0 && (*at)[size] == '.';
    *at += found ? size + 1 : 0;
    return found;
}

static bool skip_number(const char **at, int *number) {
    char *end;
    long value = strtol(*at, &end, 10);
    if (end == *at || *end != '.' || value < 0 || value > INT32_MAX)
        return false;
    *number = (int)value;
    *at = end + 1;
    return true;
}

static bool choose(const hr_lm_config *config, const pairing *pairings, size_t count,
                   const char *scope, const char *at, hr_gguf_place *place) {
    for (const pairing *pair = pairings; pair < pairings + count; pair++) {
        if (!skip(&at, pair->module))
            continue;
        snprintf(place->name, sizeof place->name, "%s%s.%.8s", scope, pair->name, at);
        place->plus_one = pair->role == NORM && config->family->norms_add_one;
        if (pair->role == ROTATED && hr_gguf_architecture_of(config->family)->as_llama)
            place->head_dim = config->shape.head_dim;
        return true;
    }
    return false;
}

static bool place_in_layer(const hr_lm_config *config, int layer, const char *at,
                           hr_gguf_place *place) {
    static const pairing experts[] = {{"gate_proj", "ffn_gate_exps", PLAIN},
                                      {"up_proj", "ffn_up_exps", PLAIN},
                                      {"down_proj", "ffn_down_exps", PLAIN}};
    const hr_module_names *names = config->family->names;
    const char *const *qkv = names->projections[HR_QKV];
    const char *const *mlp = names->projections[HR_MLP_IN];
    const pairing modules[] = {
        {names->attention_norm, "attn_norm", NORM},
        {qkv[0], qkv[1] ? "attn_q" : "attn_qkv", ROTATED},
        {qkv[1], "attn_k", ROTATED},
        {qkv[2], "attn_v", PLAIN},
        {"self_attn.q_norm", "attn_q_norm", NORM},
        {"self_attn.k_norm", "attn_k_norm", NORM},
        {names->projections[HR_ATTENTION_OUT][0], "attn_output", PLAIN},
        {names->attention_post_norm, "post_attention_norm", NORM},
        {names->mlp_norm, "ffn_norm", NORM},
        {mlp[0], mlp[1] ? "ffn_gate" : "ffn_up", PLAIN},
        {mlp[1], "ffn_up", PLAIN},
        {names->projections[HR_MLP_OUT][0], "ffn_down", PLAIN},
        {names->mlp_post_norm, "post_ffw_norm", NORM},
        {"mlp.gate", "ffn_gate_inp", PLAIN},
    };
    char scope[20];
    snprintf(scope, sizeof scope, "blk.%d.", layer);
    if (skip(&at, "mlp.experts"))
        return skip_number(&at, &place->expert) &&
               choose(config, experts, HR_COUNT(experts), scope, at, place);
    return choose(config, modules, HR_COUNT(modules), scope, at, place);
}

bool hr_gguf_place_find(const hr_lm_config *config, const char *name, hr_gguf_place *place) {
    const hr_module_names *names = config->family->names;
    const pairing outer[] = {{names->embedding, "token_embd", PLAIN},
                             {names->positions, "position_embd", PLAIN},
                             {names->final_norm, "output_norm", NORM},
                             {"lm_head", "output", PLAIN}};
    *place = (hr_gguf_place){.expert = -1};
    if (strncmp(name, names->prefix, strlen(names->prefix)) == 0)
        name += strlen(names->prefix);
    int layer;
    if (skip(&name, names->layers))
        return skip_number(&name, &layer) && place_in_layer(config, layer, name, place);
    return choose(config, outer, HR_COUNT(outer), "", name, place);
}
