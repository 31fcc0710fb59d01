#include "fuzz/targets/models.h"

#include "lm/packer.h"
#include "support/compute.h"

enum { MOST_WEIGHT_BYTES = 1 << 20, MOST_PASS_BYTES = 16 << 20 };

static void copy_tokenizer(const char *name) {
    hr_buf text = {0};
    assert_ok(hr_file_read(hr_path_format(TESTS_DIR "/../examples/blank/%s", name).text, &text,
                           &test_error));
    fuzz_write(hr_path_join(FUZZ_SEED_FOLDER, name).text, text.data, text.size, 0);
    hr_buf_free(&text);
}

hr_model *fuzz_seed_model(const char *family, hr_type type) {
    json_t *config = small_config(family);
    bool gpt2 = strcmp(family, "gpt2") == 0;
    // Quantised GGUF has rows of whole blocks.
    json_object_update_new(config, gpt2 ? json_pack("{si si}", "n_embd", 32, "n_positions", 16)
                                        : json_pack("{si si si}", "hidden_size", 32, "head_dim", 8,
                                                    "intermediate_size", 32));
    json_object_update_existing_new(
        config, json_pack("{si si si}", "vocab_size", 259, "num_local_experts", 3, "n_inner", 32));
    json_object_update_new(config, json_pack("{sb}", "tie_word_embeddings", true));
    if (strcmp(family, "gemma3_text") == 0) // as GGUF needs it
        json_object_set_new(config, "query_pre_attn_scalar", json_integer(8));
    assert_ok(hr_folder_make(FUZZ_SEED_FOLDER, &test_error));
    assert_ok(hr_json_save(FUZZ_SEED_FOLDER "/config.json", config, &test_error));
    json_decref(config);
    copy_tokenizer("tokenizer.json");
    copy_tokenizer("tokenizer_config.json");
    hr_model *model;
    assert_ok(hr_model_open_blank(&model, FUZZ_SEED_FOLDER, 1, &test_error));
    assert_ok(hr_model_load(model, fuzz_team(), &test_error));
    assert_ok(hr_weights_save(&model->weights, model->weights.data,
                              &(hr_write_options){.type = HR_BF16},
                              FUZZ_SEED_FOLDER "/model.safetensors", &test_error));
    hr_model_close(model);
    assert_ok(hr_model_open(&model, FUZZ_SEED_FOLDER, type, &test_error));
    assert_ok(hr_model_load(model, fuzz_team(), &test_error));
    return model;
}

void fuzz_append_header(hr_buf *out, const char *path) {
    hr_buf file = {0};
    uint64_t length;
    assert_ok(hr_file_read(path, &file, &test_error));
    memcpy(&length, file.data, sizeof length);
    hr_buf_append(out, file.data + sizeof length, length);
    hr_buf_free(&file);
}

void fuzz_write_safetensors(const char *path, fuzz_bytes header) {
    hr_buf file = {0};
    hr_buf_append(&file, &(uint64_t){header.size}, sizeof(uint64_t));
    hr_buf_append(&file, header.data, header.size);
    fuzz_write(path, file.data, file.size, FUZZ_FILLER_BYTES / 2);
    hr_buf_free(&file);
}

void fuzz_forward(const hr_model *model, const hr_adapter *adapter) {
    int32_t tokens[] = {0, model->config.vocab - 1, model->config.vocab / 2};
    int length = hr_min(HR_COUNT(tokens), model->config.context);
    hr_pass_plan plan = {.rows = length,
                         .context = length,
                         .logit_rows = length,
                         .rank = adapter ? adapter->shape.rank : 0};
    if (length < 2 || hr_pass_bytes(model, &plan, 1) > MOST_PASS_BYTES)
        return;
    hr_packed_sequence sequence = {.tokens = tokens, .length = length, .temperature = 1};
    hr_pass *pass;
    hr_packer packer = {0};
    assert_ok(hr_pass_open(&pass, model, &plan, fuzz_team(), &test_error));
    assert_ok(hr_packer_open(&packer, length, &test_error));
    hr_pass_set_adapter(pass, adapter);
    hr_packer_start(&packer, &sequence, 1);
    assert_ok(hr_packer_next(&packer, &test_error));
    hr_pass_forward(pass, &packer.batch);
    hr_pass_targets(pass, packer.targets, packer.target_count, NULL, NULL);
    hr_packer_close(&packer);
    hr_pass_close(pass);
}

void fuzz_use_model(hr_model *model) {
    if (model->weights.size <= MOST_WEIGHT_BYTES &&
        fuzz_ok(hr_model_load(model, fuzz_team(), &test_error)))
        fuzz_forward(model, NULL);
    hr_model_close(model);
}

void fuzz_use_chat(hr_chat *chat, fuzz_bytes text) {
    const hr_tokenizer *tokenizer = hr_chat_tokenizer(chat);
    hr_tokens tokens = {0};
    hr_buf decoded = {0};
    for (unsigned flags = HR_ENCODE_ADD_SPECIAL; flags <= HR_ENCODE_PLAIN; flags++)
        fuzz_ok(hr_tokenizer_encode(tokenizer, text.data, text.size, flags, &tokens, &test_error));
    json_t *history = json_pack("[{ss ss%} {ss ss}]", "role", "user", "content", text.data,
                                text.size, "role", "assistant", "content", "b");
    json_t *replies = json_pack("[O]", json_array_get(history, 0));
    if (fuzz_ok(hr_chat_render(chat, history, NULL, HR_CHAT_GUARDED, NULL, &tokens, &test_error)))
        fuzz_ok(hr_chat_continue(chat, history, NULL, replies, hr_chat_turn_end(chat), &tokens,
                                 &test_error));
    for (size_t i = 0; i < tokens.count; i++)
        require(tokens.ids[i] >= 0 && tokens.ids[i] < hr_tokenizer_size(tokenizer));
    hr_tokens_append(&tokens, (int32_t[]){0, 1, 2, -1, hr_tokenizer_size(tokenizer)}, 5);
    hr_tokenizer_decode(tokenizer, tokens.ids, tokens.count, HR_DECODE_START, &decoded);
    json_decref(history);
    json_decref(replies);
    hr_buf_free(&decoded);
    hr_tokens_free(&tokens);
    hr_chat_close(chat);
}

void fuzz_use_model_file(const char *path, hr_type type) {
    static const char text[] = "Hello, 世界 12<|im_end|>";
    hr_model *model;
    hr_chat *chat;
    if (fuzz_ok(hr_model_open(&model, path, type, &test_error)))
        fuzz_use_model(model);
    if (fuzz_ok(hr_package_load_chat(&chat, path, NULL, &test_error)))
        fuzz_use_chat(chat, (fuzz_bytes){text, sizeof text - 1});
}
