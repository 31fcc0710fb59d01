#include "nn/matmul.h"
#include "support/compute.h"

static hr_weights lay_out(hr_type type, int last_cols) {
    hr_weights weights = {0};
    hr_weights_add(&weights, (hr_tensor){.type = type, .rows = 133, .cols = 3}, "tall");
    hr_weights_add(&weights, (hr_tensor){.cols = 5}, "vector");
    hr_weights_add(&weights,
                   (hr_tensor){.type = type, .rows = 17, .cols = last_cols, .transposed = true},
                   "turned");
    return weights;
}

static hr_weights random_weights(hr_type type, uint64_t seed) {
    hr_weights weights = lay_out(type, 7);
    randomize_weights(&weights, seed);
    return weights;
}

static hr_buf to_bytes(const hr_weights *weights, hr_type type) {
    hr_buf bytes = {0};
    assert_ok(hr_weights_append(weights, weights->data, &(hr_write_options){.type = type}, &bytes,
                                &test_error));
    return bytes;
}

// From a copy at an odd address, with no slack after it.
static bool read_bytes(hr_weights *weights, const void *bytes, size_t size) {
    char *copy = (char *)borrow(size + 1, 1) + 1;
    memcpy(copy, bytes, size);
    hr_safetensors *file;
    bool ok = hr_safetensors_open_bytes(&file, copy, size, "the-file", &test_error) &&
              hr_weights_read(weights, weights->data, file, team_of(1), &test_error);
    hr_safetensors_close(file);
    require(ok || (test_error.status == HR_BAD_INPUT && strstr(test_error.message, "the-file")));
    return ok;
}

static void weights_come_back_from_bytes_and_from_a_file(void **state) {
    (void)state;
    for (hr_type type = 0; type < HR_TYPE_COUNT; type++) {
        if (type == HR_Q4) // its search for a scale need not find the same one twice
            continue;
        hr_weights weights = random_weights(type, 1), other = random_weights(type, 2);
        hr_buf bytes = to_bytes(&weights, HR_F32);
        assert_ok(read_bytes(&other, bytes.data, bytes.size));
        assert_memory_equal(other.data, weights.data, weights.size);

        hr_path path = hr_path_join(scratch_folder().text, "w.safetensors");
        json_t *metadata = json_pack("{s:s}", "step", "7");
        assert_ok(hr_weights_save(&weights, weights.data, &(hr_write_options){.metadata = metadata},
                                  path.text, &test_error));
        json_decref(metadata);
        hr_safetensors *file;
        assert_ok(hr_safetensors_open(&file, path.text, &test_error));
        assert_string_equal(hr_safetensors_metadata(file, "step"), "7");
        assert_null(hr_safetensors_metadata(file, "other"));
        assert_non_null(hr_safetensors_unread(file));
        memset(other.data, 0, other.size);
        assert_ok(hr_weights_read(&other, other.data, file, team_of(5), &test_error));
        assert_memory_equal(other.data, weights.data, weights.size);
        assert_null(hr_safetensors_unread(file));
        hr_safetensors_close(file);
        hr_buf_free(&bytes);
        hr_weights_free(&weights);
        hr_weights_free(&other);
    }
}

static void a_transposed_matrix_is_stored_by_columns(void **state) {
    (void)state;
    hr_weights weights = random_weights(HR_F32, 1);
    hr_buf bytes = to_bytes(&weights, HR_BF16);
    hr_safetensors *file;
    hr_stored_tensor stored;
    assert_ok(hr_safetensors_open_bytes(&file, bytes.data, bytes.size, "bytes", &test_error));
    assert_ok(hr_safetensors_get(file, "turned", &stored, &test_error));
    require(stored.type == HR_BF16 && stored.rows == 7 && stored.cols == 17);
    for (int i = 0; i < 7 * 17; i++) {
        float value, exact = *tensor_value(&weights.tensors[2], weights.data, i % 17, i / 17);
        hr_stored_tensor_read(&stored, i / 17, i % 17, 1, &value);
        assert_same_bits(value, hr_bf16_to_float(hr_float_to_bf16(exact)));
    }
    hr_safetensors_close(file);
    hr_buf_free(&bytes);
    hr_weights_free(&weights);
}

static void a_wrong_shape_is_refused_and_changes_nothing(void **state) {
    (void)state;
    hr_weights weights = random_weights(HR_F32, 1), other = lay_out(HR_F32, 8);
    assert_ok(hr_weights_allocate(&other, &test_error));
    hr_buf bytes = to_bytes(&weights, HR_F32);
    assert_fails(read_bytes(&other, bytes.data, bytes.size), "turned is 7 x 17");
    assert_memory_equal(other.data, borrow(other.size, 1), other.size);
    hr_buf_free(&bytes);
    hr_weights_free(&weights);
    hr_weights_free(&other);
}

static void cut_and_mutated_files_are_refused_or_read_in_bounds(void **state) {
    (void)state;
    hr_weights weights = random_weights(HR_F32, 1);
    hr_buf bytes = to_bytes(&weights, HR_BF16);
    for (size_t size = 0; size < bytes.size; size += size < 16 ? 1 : 13)
        assert_fails(read_bytes(&weights, bytes.data, size), "cut off");
    assert_fails(read_bytes(&weights, bytes.data, bytes.size - 1), "cut off");

    static const char likely[] = "0123456789-.,e[]{}\":";
    uint64_t header;
    memcpy(&header, bytes.data, sizeof header);
    hr_random random = {3};
    int refused = 0;
    for (int trial = 0; trial < 1500; trial++) {
        char *byte = &bytes.data[random_int(&random, 0, (int)header + 7)], before = *byte;
        *byte = (char)(trial % 4 ? likely[random_int(&random, 0, sizeof likely - 1)]
                                 : random_int(&random, 0, 255));
        refused += !read_bytes(&weights, bytes.data, bytes.size);
        *byte = before;
    }
    assert_in_range(refused, 1000, 1499);
    hr_buf_free(&bytes);
    hr_weights_free(&weights);
}

// With 8 bytes of data, which as F16 are 1, 2, 3 and 4.
static hr_buf file_with(const char *name, const char *type, const char *shape, const char *range) {
    hr_buf bytes = {0};
    hr_buf_printf(&bytes, "12345678{\"%s\":{\"dtype\":%s,\"shape\":%s,\"data_offsets\":%s}}", name,
                  type, shape, range);
    require(bytes.data);
    memcpy(bytes.data, &(uint64_t){bytes.size - 8}, 8);
    hr_buf_append(&bytes, (uint16_t[]){0x3c00, 0x4000, 0x4200, 0x4400}, 8);
    return bytes;
}

static void headers_are_not_trusted(void **state) {
    (void)state;
    static const char *const cases[][4] = {
        {"\"I64\"", "[1]", "[0,8]", "type I64"},
        {"null", "[4]", "[0,8]", "type (none)"},
        {"\"F16\"", "[4]", "[8,0]", "offsets"},
        {"\"F16\"", "[4]", "[-8,0]", "offsets"},
        {"\"F16\"", "[4]", "[0,1e30]", "offsets"},
        {"\"F16\"", "[4]", "[9223372036854775799,9223372036854775807]", "cut off"},
        {"\"F16\"", "[4]", "[0,6]", "not a vector"},
        {"\"F16\"", "[]", "[0,2]", "not a vector"},
        {"\"F16\"", "[1,1,1,4]", "[0,8]", "not a vector"},
        {"\"F16\"", "[-1,-4]", "[0,8]", "not a vector"},
        {"\"F16\"", "[4611686018427387905,4]", "[0,8]", "not a vector"},
    };
    hr_weights weights = {0};
    hr_weights_add(&weights, (hr_tensor){.cols = 4}, "v");
    assert_ok(hr_weights_allocate(&weights, &test_error));
    for (size_t i = 0; i < HR_COUNT(cases); i++) {
        hr_buf bytes = file_with("v", cases[i][0], cases[i][1], cases[i][2]);
        assert_fails(read_bytes(&weights, bytes.data, bytes.size), cases[i][3]);
        hr_buf_free(&bytes);
    }
    static const char pointer[] = "version https://git-lfs.github.com/spec/v1\n";
    assert_fails(read_bytes(&weights, pointer, sizeof pointer), "git lfs pull");
    hr_weights_free(&weights);
}

static void write_in(const hr_path *folder, const char *name, const char *bytes, size_t size) {
    assert_ok(hr_file_write(hr_path_join(folder->text, name).text, bytes, size, &test_error));
}

static bool open_indexed(hr_safetensors **file, const hr_path *folder, const char *second) {
    hr_path index = hr_path_format("{\"weight_map\":{\"a\":\"a\",\"b\":%s}}", second);
    write_in(folder, "model.safetensors.index.json", index.text, strlen(index.text));
    return hr_safetensors_open_model(file, folder->text, &test_error);
}

static void shards_are_those_of_the_index(void **state) {
    (void)state;
    hr_path folder = scratch_folder();
    hr_safetensors *file;
    assert_fails(hr_safetensors_open_model(&file, folder.text, &test_error), "save_pretrained");
    static const char *const names[] = {"a", "b", "stray"};
    for (size_t i = 0; i < HR_COUNT(names); i++) {
        hr_buf bytes = file_with(names[i], "\"F16\"", "[2]", i ? "[4,8]" : "[0,4]");
        write_in(&folder, names[i], bytes.data, bytes.size);
        hr_buf_free(&bytes);
    }
    write_in(&folder, "empty", "", 0);
    assert_fails(open_indexed(&file, &folder, "\"../b\""), "inside the model's folder");
    assert_fails(open_indexed(&file, &folder, "7"), "inside the model's folder");
    assert_fails(open_indexed(&file, &folder, "\"absent\""), "absent");
    assert_fails(open_indexed(&file, &folder, "\"empty\""), "cut off");
    assert_ok(open_indexed(&file, &folder, "\"b\""));
    require(hr_safetensors_has(file, "a") && !hr_safetensors_has(file, "stray"));
    hr_stored_tensor stored;
    float values[2];
    assert_ok(hr_safetensors_get(file, "b", &stored, &test_error));
    hr_stored_tensor_read(&stored, 0, 0, 2, values);
    require(values[0] == 3 && values[1] == 4);
    hr_safetensors_close(file);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(weights_come_back_from_bytes_and_from_a_file),
        cmocka_unit_test(a_transposed_matrix_is_stored_by_columns),
        cmocka_unit_test(a_wrong_shape_is_refused_and_changes_nothing),
        cmocka_unit_test(cut_and_mutated_files_are_refused_or_read_in_bounds),
        cmocka_unit_test(headers_are_not_trusted),
        cmocka_unit_test(shards_are_those_of_the_index),
    };
    return cmocka_run_group_tests(tests, compute_setup, compute_teardown);
}
