// A GGUF file's metadata as a config.json.
#include "lm/config_read.h"
#include "lm/gguf/architecture.h"

#include <math.h>
#include <stdio.h>

// The first failure is kept, and later steps change nothing that matters.
typedef struct {
    const hr_gguf *file;
    const hr_gguf_architecture *architecture;
    const hr_family *family;
    json_t *unread; // the architecture's keys that nothing has taken yet
    json_t *config;
    char key[96]; // the last that was taken, in full
    bool ok;
    hr_error *err;
} reader;

// `key` is without the architecture's name. NULL if the file lacks it.
static json_t *take(reader *in, const char *key) {
    snprintf(in->key, sizeof in->key, "%s.%s", in->architecture->name, key);
    json_object_del(in->unread, in->key);
    return json_object_get(in->file->metadata, in->key);
}

static void refuse_taken(reader *in, const char *rule) {
    in->ok = in->ok &&
             hr_config_refuse(in->key, json_object_get(in->file->metadata, in->key), rule, in->err);
}

// In both, a fallback of 0 makes the key required.
static int take_size(reader *in, const char *key, int fallback) {
    int size = 1;
    take(in, key);
    in->ok =
        in->ok && hr_config_size(in->file->metadata, in->key, fallback, INT32_MAX, &size, in->err);
    return size;
}

// To llama.cpp, a factor of 0 is one that is not set.
static double take_positive(reader *in, const char *key, double fallback) {
    const json_t *value = take(in, key);
    double number = json_number_value(value);
    if (fallback > 0 && (!value || (json_is_number(value) && number == 0)))
        return fallback;
    if (number <= 0)
        refuse_taken(in, "but must be a positive number");
    return number;
}

static void set(reader *in, const char *key, json_t *value) {
    bool stored = json_object_set_new(in->config, key, value) == 0;
    in->ok = in->ok && (stored || hr_no_memory(in->err));
}

static int copy_size(reader *in, const char *key, int fallback, const char *config_key) {
    int size = take_size(in, key, fallback);
    set(in, config_key, json_integer(size));
    return size;
}

static void copy_positive(reader *in, const char *key, double fallback, const char *config_key) {
    set(in, config_key, hr_json_float((float)take_positive(in, key, fallback)));
}

// transformers' longrope, with one list for both lengths, divides each frequency as rope_freqs
// does.
static json_t *read_divisors(reader *in, const hr_gguf_tensor *tensor, int head_dim,
                             double factor) {
    float divisors[HR_MAX_HEAD_DIM / 2];
    int count = tensor->dims[0];
    if (count != head_dim / 2 || count > HR_MAX_HEAD_DIM / 2 || hr_gguf_rows(tensor) != 1) {
        in->ok = in->ok && hr_reject(in->err, "tensor %s does not fit heads of %d values",
                                     tensor->name, head_dim);
        return NULL;
    }
    hr_gguf_decode(tensor->type, tensor->data, 0, count, divisors);
    for (int i = 0; i < count; i++)
        divisors[i] *= (float)factor;
    json_t *list = hr_json_floats(divisors, (size_t)count);
    return json_pack("{s:s,s:f,s:f,s:O,s:o}", "rope_type", "longrope", "factor", 1.0,
                     "attention_factor", 1.0, "short_factor", list, "long_factor", list);
}

static bool is_text(const json_t *value, const char *text) {
    return json_is_string(value) && strcmp(json_string_value(value), text) == 0;
}

static void read_rotary(reader *in, int head_dim) {
    if (take_size(in, "rope.dimension_count", head_dim) != head_dim)
        refuse_taken(in, "but only rotating the whole head is supported");
    copy_positive(in, "rope.freq_base", 10000, "rope_theta");
    double factor =
        take_positive(in, "rope.scaling.factor", take_positive(in, "rope.scale_linear", 1));
    const json_t *type = take(in, "rope.scaling.type");
    if (is_text(type, "none"))
        factor = 1;
    else if (type && !is_text(type, "linear"))
        refuse_taken(in, "but only none and linear are supported");
    const hr_gguf_tensor *divisors = hr_gguf_find(in->file, HR_GGUF_ROPE_DIVISORS);
    if (divisors)
        set(in, "rope_scaling", read_divisors(in, divisors, head_dim, factor));
    else if (factor != 1)
        set(in, "rope_scaling", json_pack("{s:s,s:f}", "rope_type", "linear", "factor", factor));
}

static void read_experts(reader *in, int ffn) {
    bool qwen = in->family->experts == HR_EXPERTS_BY_CONFIG;
    int count = copy_size(in, "expert_count", 0, qwen ? "num_experts" : "num_local_experts");
    const hr_gguf_tensor *router = hr_gguf_find(in->file, "blk.0.ffn_gate_inp.weight");
    if (!router || router->dims[1] != count)
        refuse_taken(in, "but the file has no router for as many experts");
    int chosen = copy_size(in, "expert_used_count", 0, "num_experts_per_tok");
    if (qwen) {
        copy_size(in, "expert_feed_forward_length", ffn / chosen, "moe_intermediate_size");
        set(in, "norm_topk_prob", json_true());
    } else if (take_size(in, "expert_feed_forward_length", ffn) != ffn) {
        refuse_taken(in, "but must equal feed_forward_length");
    }
}

static void read_granite(reader *in, int head_dim) {
    copy_positive(in, "embedding_scale", 1, "embedding_multiplier");
    copy_positive(in, "attention.scale", 1 / sqrt(head_dim), "attention_multiplier");
    copy_positive(in, "residual_scale", 1, "residual_multiplier");
    copy_positive(in, "logit_scale", 0, "logits_scaling");
    // For Granite, this key switches rotary positions off.
    if (json_is_false(take(in, "rope.scaling.finetuned")))
        refuse_taken(in, HR_CONFIG_UNSUPPORTED);
}

static void read_gemma_windows(reader *in, int layers) {
    static const char pattern_key[] = "attention.sliding_window_pattern";
    copy_positive(in, "rope.freq_base_swa", 10000, "rope_local_base_freq");
    bool windows = json_number_value(take(in, "attention.sliding_window")) != 0;
    if (windows)
        copy_size(in, "attention.sliding_window", 0, "sliding_window");
    const json_t *pattern = take(in, pattern_key);
    if (json_is_array(pattern) && json_array_size(pattern) != (size_t)layers)
        refuse_taken(in, "but must have an entry for each layer");
    int period = json_is_array(pattern) ? 0 : take_size(in, pattern_key, 6);
    json_t *types = json_array();
    for (int i = 0; in->ok && i < layers; i++) {
        const json_t *entry = json_array_get(pattern, (size_t)i);
        bool sliding =
            period ? (i + 1) % period != 0 : json_is_true(entry) || json_integer_value(entry);
        json_array_append_new(
            types, json_string(windows && sliding ? "sliding_attention" : "full_attention"));
    }
    set(in, "layer_types", types);
}

static void read_geometry(reader *in) {
    const hr_config_keys *keys = in->family->keys;
    int layers = copy_size(in, "block_count", 0, keys->layers);
    if ((size_t)layers > in->file->tensor_count)
        refuse_taken(in, "but the file has too few tensors for that");
    int hidden = copy_size(in, "embedding_length", 0, keys->hidden);
    int ffn = copy_size(in, "feed_forward_length", 0, keys->ffn);
    copy_size(in, "context_length", 0, keys->context);
    hr_head_shape shape = {.heads = copy_size(in, "attention.head_count", 0, keys->heads)};
    shape.kv_heads = take_size(in, "attention.head_count_kv", shape.heads);
    shape.head_dim = take_size(in, "attention.key_length", hidden / shape.heads);
    if (take_size(in, "attention.value_length", hidden / shape.heads) != shape.head_dim)
        refuse_taken(in, "but must equal attention.key_length");
    copy_positive(in,
                  in->family->layer_norm ? "attention.layer_norm_epsilon"
                                         : "attention.layer_norm_rms_epsilon",
                  0, keys->epsilon);
    if (in->family->names->positions)
        return;
    set(in, "num_key_value_heads", json_integer(shape.kv_heads));
    set(in, "head_dim", json_integer(shape.head_dim));
    read_rotary(in, shape.head_dim);
    if (in->architecture->experts)
        read_experts(in, ffn);
    if (in->family->scales == HR_SCALES_GRANITE)
        read_granite(in, shape.head_dim);
    if (in->family->scales == HR_SCALES_GEMMA) {
        set(in, "query_pre_attn_scalar", json_integer(hr_gguf_gemma_scalar(layers, hidden, shape)));
        read_gemma_windows(in, layers);
    }
}

// What only the tensors show.
static void read_tensors(reader *in) {
    const hr_gguf_tensor *table = hr_gguf_find(in->file, "token_embd.weight");
    in->ok = in->ok && (table || hr_reject(in->err, "there is no tensor token_embd.weight, so this "
                                                    "is no whole language model"));
    set(in, "vocab_size", json_integer(table ? table->dims[1] : 0));
    set(in, "tie_word_embeddings", json_boolean(!hr_gguf_find(in->file, "output.weight")));
    if (in->family->bias[HR_QKV] == HR_BIAS_BY_CONFIG)
        set(in, "attention_bias", json_boolean(hr_gguf_find(in->file, "blk.0.attn_q.bias")));
    if (in->family->bias[HR_MLP_IN] == HR_BIAS_BY_CONFIG)
        set(in, "mlp_bias", json_boolean(hr_gguf_find(in->file, "blk.0.ffn_up.bias")));
}

static void read_tokens(reader *in) {
    json_t *stops = json_array();
    for (size_t i = 0; i < HR_COUNT(hr_gguf_stop_keys); i++) {
        json_t *id = json_object_get(in->file->metadata, hr_gguf_stop_keys[i]);
        if (json_is_integer(id))
            json_array_append(stops, id);
    }
    set(in, "eos_token_id", stops);
}

// A key that nothing took is harmless only if it is known to be, or if it switches something off.
static void refuse_unread(reader *in) {
    static const char *const ignored[] = {"vocab_size", "tensor_data_layout",
                                          "rope.scaling.finetuned",
                                          "rope.scaling.original_context_length"};
    static const char *const must_be_one[] = {"attention.causal",        "expert_gating_func",
                                              "expert_weights_norm",     "expert_weights_scale",
                                              "expert_group_count",      "expert_group_used_count",
                                              "rope.scaling.attn_factor"};
    for (size_t i = 0; i < HR_COUNT(ignored); i++)
        take(in, ignored[i]);
    for (size_t i = 0; i < HR_COUNT(must_be_one); i++) {
        const json_t *value = take(in, must_be_one[i]);
        if (value && !json_is_true(value) && json_number_value(value) != 1)
            refuse_taken(in, HR_CONFIG_UNSUPPORTED);
    }
    const char *key;
    json_t *value;
    json_object_foreach(in->unread, key, value) {
        if (!json_is_false(value) && !(json_is_number(value) && json_number_value(value) == 0))
            in->ok = in->ok && hr_config_refuse(key, value, HR_CONFIG_UNSUPPORTED, in->err);
    }
}

static bool find_architecture(reader *in) {
    static const char key[] = "general.architecture";
    const json_t *metadata = in->file->metadata, *name = json_object_get(metadata, key);
    bool experts = json_number_value(json_object_get(metadata, "llama.expert_count")) > 0;
    hr_buf known = {0};
    hr_buf_puts(&known, "but the supported architectures are");
    for (const hr_gguf_architecture *each = hr_gguf_architectures; each->name; each++) {
        bool again = each > hr_gguf_architectures && strcmp(each->name, each[-1].name) == 0;
        if (is_text(name, each->name) && (!again || experts))
            in->architecture = each;
        if (!again)
            hr_buf_printf(&known, "%s %s", each > hr_gguf_architectures ? "," : "", each->name);
    }
    if (in->architecture)
        in->family = hr_family_find(in->architecture->model_type, &known);
    else
        hr_config_refuse(key, name, hr_buf_text(&known), in->err);
    hr_buf_free(&known);
    return in->architecture;
}

static bool gather_keys(reader *in) {
    const char *key, *name = in->architecture->name;
    json_t *value;
    json_object_foreach(in->file->metadata, key, value) {
        if (strncmp(key, name, strlen(name)) == 0 && key[strlen(name)] == '.' &&
            json_object_set(in->unread, key, value) != 0)
            return hr_no_memory(in->err);
    }
    return true;
}

bool hr_gguf_read_config(const hr_gguf *file, json_t **config, hr_error *err) {
    reader in = {.file = file, .err = err};
    *config = NULL;
    if (!find_architecture(&in))
        return false;
    in.config = *config = json_pack("{s:s,s:[s]}", "model_type", in.architecture->model_type,
                                    "architectures", in.architecture->class_name);
    in.unread = json_object();
    in.ok = gather_keys(&in);
    read_tensors(&in);
    read_geometry(&in);
    read_tokens(&in);
    refuse_unread(&in);
    json_decref(in.unread);
    return in.ok;
}
