// One part is a file's own bytes. Otherwise they are a config.json or an adapter_config.json, a
// header and, for a model in shards, an index.
#include "fuzz/targets/models.h"
#include "support/compute.h"

#include <unistd.h>

static const hr_model *base_model(void) {
    static hr_model *model;
    return model ? model : (model = fuzz_seed_model("qwen3_moe", HR_F32));
}

static void read_file(fuzz_bytes bytes) {
    hr_safetensors *file;
    if (!fuzz_ok(hr_safetensors_open_bytes(&file, bytes.data, bytes.size, "file", &test_error)))
        return;
    hr_safetensors_metadata(file, "format");
    hr_stored_tensor tensor;
    for (const char *name; (name = hr_safetensors_unread(file)) &&
                           fuzz_ok(hr_safetensors_get(file, name, &tensor, &test_error));)
        hr_stored_tensor_read(&tensor, tensor.rows - 1, 0, tensor.cols,
                              borrow(tensor.cols, sizeof(float)));
    hr_safetensors_close(file);
}

static void read_adapter(fuzz_bytes config, fuzz_bytes header) {
    fuzz_write("model/adapter_config.json", config.data, config.size, 0);
    fuzz_write_safetensors("model/adapter_model.safetensors", header);
    hr_adapter *adapter;
    if (!fuzz_ok(hr_adapter_load(&adapter, base_model(), "model", fuzz_team(), &test_error)))
        return;
    fuzz_forward(base_model(), adapter);
    hr_adapter_close(adapter);
}

static void read_model(fuzz_bytes config, fuzz_bytes header, fuzz_bytes index) {
    fuzz_write("model/config.json", config.data, config.size, 0);
    fuzz_write("model/model.safetensors.index.json", index.data, index.size, 0);
    unlink("model/model.safetensors");
    unlink("model/shard");
    fuzz_write_safetensors(index.size ? "model/shard" : "model/model.safetensors", header);
    hr_model *model;
    // Few changes of a config fit the weights, and a blank model follows them all.
    if (fuzz_ok(hr_model_open(&model, "./model", header.size % 2 ? HR_Q8 : HR_F32, &test_error)) ||
        fuzz_ok(hr_model_open_blank(&model, "model", 1, &test_error)))
        fuzz_use_model(model);
}

static void run(fuzz_bytes input) {
    fuzz_bytes first = fuzz_part(&input), header = fuzz_part(&input);
    assert_ok(hr_folder_make("model", &test_error));
    if (!header.size)
        read_file(first);
    else if (memmem(first.data, first.size, "peft_type", 9))
        read_adapter(first, header);
    else
        read_model(first, header, input);
}

static void add_files(hr_buf *seed, const char *config, const char *weights) {
    assert_ok(hr_file_read(config, seed, &test_error));
    hr_buf_puts(seed, FUZZ_SEPARATOR);
    fuzz_append_header(seed, weights);
}

static void make_seeds(fuzz_list *seeds) {
    for (int i = 0; i < TEST_FAMILIES; i++) {
        hr_model_close(fuzz_seed_model(test_families[i], HR_F32));
        add_files(fuzz_add(seeds), FUZZ_SEED_FOLDER "/config.json",
                  FUZZ_SEED_FOLDER "/model.safetensors");
    }
    hr_buf *seed = fuzz_add(seeds);
    add_files(seed, FUZZ_SEED_FOLDER "/config.json", FUZZ_SEED_FOLDER "/model.safetensors");
    hr_buf_puts(seed, FUZZ_SEPARATOR "{\"weight_map\":{\"a\":\"shard\",\"b\":\"shard\"}}");

    hr_adapter *adapter;
    assert_ok(hr_adapter_create(&adapter, base_model(), &(hr_lora_shape){.rank = 2, .alpha = 4},
                                &test_error));
    assert_ok(hr_weights_allocate(&adapter->weights, &test_error));
    assert_ok(hr_adapter_save(adapter, "base", HR_F32, FUZZ_SEED_FOLDER, &test_error));
    hr_adapter_close(adapter);
    add_files(fuzz_add(seeds), FUZZ_SEED_FOLDER "/adapter_config.json",
              FUZZ_SEED_FOLDER "/adapter_model.safetensors");

    static const char header[] =
        "{\"__metadata__\":{\"format\":\"pt\"},"
        "\"a\":{\"dtype\":\"F32\",\"shape\":[2],\"data_offsets\":[0,8]},"
        "\"b\":{\"dtype\":\"F16\",\"shape\":[2,2,2],\"data_offsets\":[8,24]}}";
    seed = fuzz_add(seeds);
    hr_buf_append(seed, &(uint64_t){sizeof header - 1}, sizeof(uint64_t));
    hr_buf_puts(seed, header);
    hr_buf_append(seed, fuzz_filler(), 24);
}

const fuzz_target fuzz_safetensors = {"safetensors", run, make_seeds, 150};
