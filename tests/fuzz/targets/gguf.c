// A file, which filler follows if its size is even; or its metadata alone, as JSON.
#include "fuzz/targets/models.h"
#include "lm/gguf/architecture.h"
#include "lm/gguf/export.h"
#include "lm/gguf/tokenizer.h"
#include "support/samples.h"

static void read_metadata(json_t *metadata, fuzz_bytes text) {
    // The config is checked against the number of tensors, the router and the embedding.
    hr_gguf_tensor tensors[32] = {[30] = {"blk.0.ffn_gate_inp.weight", .dims = {32, 2, 1, 1}},
                                  [31] = {"token_embd.weight", .dims = {32, 259, 1, 1}}};
    hr_gguf file = {.metadata = metadata, .tensors = tensors, .tensor_count = HR_COUNT(tensors)};
    json_t *config = NULL, *tokenizer;
    hr_lm_config parsed;
    if (fuzz_ok(hr_gguf_read_config(&file, &config, &test_error)))
        fuzz_ok(hr_lm_config_parse(&parsed, config, &test_error));
    json_decref(config);
    if (!fuzz_ok(hr_gguf_read_tokenizer(metadata, &tokenizer, &config, &test_error)))
        return;
    hr_chat *chat;
    if (fuzz_ok(hr_chat_open(&chat, tokenizer, config, NULL, &test_error)))
        fuzz_use_chat(chat, text);
    json_decref(tokenizer);
    json_decref(config);
}

// A file's metadata has scalars and arrays of them, and nothing else.
static bool is_flat(json_t *metadata) {
    const char *key;
    json_t *value;
    json_object_foreach(metadata, key, value) {
        for (size_t i = 0; i < json_array_size(value); i++)
            if (json_is_object(json_array_get(value, i)) || json_is_array(json_array_get(value, i)))
                return false;
        if (json_is_object(value))
            return false;
    }
    return json_is_object(metadata);
}

static void run(fuzz_bytes input) {
    if (fuzz_starts_with(input, "{")) {
        json_t *metadata = fuzz_json(&input);
        if (is_flat(metadata))
            read_metadata(metadata, fuzz_text(&input));
        return;
    }
    fuzz_write("model.gguf", input.data, input.size, input.size % 2 ? 0 : FUZZ_FILLER_BYTES / 4);
    hr_gguf file;
    if (!fuzz_ok(hr_gguf_open(&file, "model.gguf", &test_error)))
        return;
    for (size_t i = 0; i < file.tensor_count; i++) {
        const hr_gguf_tensor *tensor = &file.tensors[i];
        hr_gguf_decode(tensor->type,
                       tensor->data + (hr_gguf_rows(tensor) - 1) * hr_gguf_row_bytes(tensor), 0,
                       tensor->dims[0], borrow(tensor->dims[0], sizeof(float)));
    }
    hr_gguf_close(&file);
    fuzz_use_model_file("model.gguf", input.size % 4 ? HR_Q4 : HR_AS_STORED);
}

// The file up to its first tensor.
static void add_header(fuzz_list *seeds, const char *path) {
    hr_gguf file;
    assert_ok(hr_gguf_open(&file, path, &test_error));
    const uint8_t *end = file.tensors[0].data;
    for (size_t i = 0; i < file.tensor_count; i++)
        end = file.tensors[i].data < end ? file.tensors[i].data : end;
    hr_buf_append(fuzz_add(seeds), file.mapping.data, end - file.mapping.data);
    hr_gguf_close(&file);
}

static void write_row(void *tensors, size_t index, size_t row, uint8_t *out) {
    (void)row;
    memcpy(out, fuzz_filler(), hr_gguf_row_bytes((hr_gguf_tensor *)tensors + index));
}

static void add_every_type(fuzz_list *seeds) {
    hr_gguf_tensor tensors[40];
    size_t count = 0;
    for (uint32_t id = 0; id < HR_COUNT(tensors); id++) {
        tensors[count] = (hr_gguf_tensor){{(char)('A' + id)}, .rank = 2, .dims = {256, 2, 1, 1}};
        count += hr_gguf_type_find(id, &tensors[count].type, &test_error);
    }
    json_t *metadata = json_pack("{sb sf s[ii] sI}", "a", 1, "b", 0.5, "c", 1, -2, "d", 1LL << 40);
    assert_ok(
        hr_gguf_write("seed.gguf", metadata, tensors, count, write_row, tensors, &test_error));
    json_decref(metadata);
    add_header(seeds, "seed.gguf");
    hr_buf *whole = fuzz_add(seeds);
    assert_ok(hr_file_read("seed.gguf", whole, &test_error));
    hr_buf_putc(whole, 0);
}

static void make_seeds(fuzz_list *seeds) {
    static const char *const families[] = {"llama", "qwen3", "gemma3_text", "gpt2"};
    for (size_t i = 0; i < HR_COUNT(families); i++) {
        hr_model *model = fuzz_seed_model(families[i], HR_F32);
        hr_chat *chat;
        assert_ok(hr_package_chat(&model->package, &chat, NULL, &test_error));
        hr_gguf_contents contents = {model, .type = i % 2 ? HR_F16 : HR_Q8, .chat = chat};
        assert_ok(hr_gguf_export(&contents, "seed.gguf", &test_error));
        add_header(seeds, "seed.gguf");
        hr_chat_close(chat);
        hr_model_close(model);
    }
    add_every_type(seeds);
}

const fuzz_target fuzz_gguf = {"gguf", run, make_seeds, 200};
