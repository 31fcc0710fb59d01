#include "support/compute.h"

#include <math.h>
#include <stdlib.h>

const char *const test_families[] = {"llama",       "qwen2",     "qwen3",   "gpt2",
                                     "gemma3_text", "qwen3_moe", "mixtral", "granitemoe"};

static hr_pool *pools[6];

int compute_setup(void **state) {
    (void)state;
    return hr_kernels_init(&test_error) ? 0 : -1;
}

int compute_teardown(void **state) {
    (void)state;
    for (size_t i = 0; i < HR_COUNT(pools); i++)
        hr_pool_close(pools[i]);
    return_borrowed();
    return 0;
}

hr_team *team_of(int threads) {
    if (!pools[threads])
        assert_ok(hr_pool_open(&pools[threads], threads, -1, &test_error));
    return hr_pool_team(pools[threads], 0);
}

hr_view random_view(hr_random *random, int rows, int width) {
    hr_view view = {borrow(rows * hr_stride(width), sizeof(float)), hr_stride(width)};
    for (int row = 0; row < rows; row++)
        for (int col = 0; col < (int)view.stride; col++)
            hr_row(view, row)[col] = col < width ? random_float(random) : NAN;
    return view;
}

int32_t *random_tokens(hr_random *random, int count, int vocab) {
    int32_t *tokens = borrow(count, sizeof *tokens);
    for (int i = 0; i < count; i++)
        tokens[i] = random_int(random, 0, vocab - 1);
    return tokens;
}

static void randomize_matrix(const hr_tensor *tensor, uint8_t *tiles, hr_random *random) {
    size_t stride = (size_t)hr_round_up(tensor->cols, HR_BLOCK);
    float *rows = calloc(HR_PANEL * stride, sizeof *rows), size = 2 / sqrtf((float)tensor->cols);
    require(rows);
    for (int first = 0; first < tensor->rows; first += HR_PANEL) {
        for (int row = 0; row < HR_PANEL; row++)
            for (int col = 0; col < tensor->cols; col++)
                rows[row * stride + col] =
                    first + row < tensor->rows ? size * random_float(random) : 0;
        hr_types[tensor->type].pack(tiles, rows, stride, tensor->cols);
        tiles += hr_panel_bytes(tensor->type, tensor->cols);
    }
    free(rows);
}

void randomize_weights(hr_weights *weights, uint64_t seed) {
    assert_ok(hr_weights_allocate(weights, &test_error));
    hr_random random = {seed};
    for (size_t i = 0; i < weights->count; i++) {
        const hr_tensor *tensor = &weights->tensors[i];
        float center = strstr(tensor->name, ".bias") ? 0 : 1;
        if (tensor->rows > 0)
            randomize_matrix(tensor, weights->data + tensor->offset, &random);
        for (int col = 0; tensor->rows == 0 && col < tensor->cols; col++)
            *tensor_value(tensor, weights->data, 0, col) = center + random_float(&random) / 4;
    }
}

float *tensor_value(const hr_tensor *tensor, void *data, int row, int col) {
    float *values = (float *)((uint8_t *)data + tensor->offset);
    if (tensor->rows == 0)
        return values + col;
    return values + (row / HR_PANEL * tensor->cols + col) * HR_PANEL + row % HR_PANEL;
}

json_t *small_config(const char *family) {
    if (strcmp(family, "gpt2") == 0)
        return json_pack("{s:s,s:i,s:i,s:i,s:i,s:i,s:i}", "model_type", family, "vocab_size",
                         TEST_VOCAB, "n_layer", TEST_LAYERS, "n_positions", TEST_CONTEXT, "n_embd",
                         36, "n_head", 2, "n_inner", 41);
    json_t *config =
        json_pack("{s:s,s:i,s:i,s:i,s:i,s:i,s:i,s:i,s:i}", "model_type", family, "vocab_size",
                  TEST_VOCAB, "num_hidden_layers", TEST_LAYERS, "max_position_embeddings",
                  TEST_CONTEXT, "hidden_size", 36, "num_attention_heads", 4, "num_key_value_heads",
                  2, "head_dim", 6, "intermediate_size", 41);
    // Each family takes what it knows of these.
    json_object_update_new(config, json_pack("{s:i,s:i,s:i,s:i,s:i,s:[i],s:f}", "sliding_window",
                                             11, "sliding_window_pattern", 2, "num_local_experts",
                                             5, "num_experts_per_tok", 3, "moe_intermediate_size",
                                             19, "mlp_only_layers", 0, "residual_multiplier", 0.5));
    if (strcmp(family, "pipeline_moe") == 0) { // which refuses what it does not know
        json_object_del(config, "mlp_only_layers");
        json_object_del(config, "residual_multiplier");
    }
    return config;
}

static hr_model *model_from(json_t *json, hr_type type, uint64_t seed) {
    hr_lm_config config;
    hr_model *model;
    assert_ok(hr_lm_config_parse(&config, json, &test_error));
    json_decref(json);
    assert_ok(hr_model_create(&model, &config, type, &test_error));
    randomize_weights(&model->weights, seed);
    return model;
}

hr_model *random_model(const char *family, hr_type type, uint64_t seed) {
    return model_from(small_config(family), type, seed);
}

static int draw_key(json_t *config, const char *key, hr_random *random, int low, int high) {
    int value = random_int(random, low, high);
    json_object_set_new(config, key, json_integer(value));
    return value;
}

hr_model *random_pipeline(hr_type type, uint64_t seed) {
    static const char *const switches[] = {"norm_topk_prob", "attention_bias", "mlp_bias",
                                           "tie_word_embeddings"};
    json_t *config = small_config("pipeline_moe");
    hr_random random = {seed};
    int layers = draw_key(config, "num_hidden_layers", &random, 2, TEST_MOST_LAYERS);
    draw_key(config, "num_blocks", &random, 1, layers);
    draw_key(config, "dense_delay", &random, 0, 3);
    draw_key(config, "expert_delay", &random, 0, 3);
    draw_key(config, "num_experts_per_tok", &random, 2, 5);
    json_object_set_new(config, "routing",
                        json_string(random_int(&random, 0, 1) ? "before_dense" : "after_dense"));
    for (size_t i = 0; i < HR_COUNT(switches); i++)
        json_object_set_new(config, switches[i], json_boolean(random_int(&random, 0, 1)));
    return model_from(config, type, seed);
}

hr_adapter *random_adapter(const hr_model *model, uint64_t seed) {
    hr_adapter *adapter;
    static const char *const of_mixture[] = {"all-linear", "experts", "router", NULL};
    hr_lora_shape shape = {
        .rank = TEST_RANK, .alpha = 1, .targets = model->config.mixture.count ? of_mixture : NULL};
    assert_ok(hr_adapter_create(&adapter, model, &shape, &test_error));
    randomize_weights(&adapter->weights, seed);
    return adapter;
}
