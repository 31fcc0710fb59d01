#include "support/compute.h"

static hr_path save(const hr_adapter *adapter) {
    hr_path folder = scratch_folder();
    assert_ok(hr_adapter_save(adapter, "base", HR_F32, folder.text, &test_error));
    return folder;
}

static void an_adapter_comes_back_from_its_folder(void **state) {
    (void)state;
    for (size_t i = 0; i < HR_COUNT(test_families); i++) {
        hr_model *model = random_model(test_families[i], HR_F32, 1);
        const char *targets[] = {model->config.rotary ? "v_proj" : "c_proj", NULL};
        hr_adapter *adapter, *loaded;
        assert_ok(hr_adapter_create(&adapter, model, &(hr_lora_shape){17, 2.5, i % 2, targets},
                                    &test_error));
        assert_int_equal(adapter->weights.count, TEST_LAYERS * (model->config.rotary ? 2 : 4));
        randomize_weights(&adapter->weights, 2);
        assert_ok(hr_adapter_load(&loaded, model, save(adapter).text, team_of(1), &test_error));
        assert_same_bits(loaded->scale, adapter->scale);
        assert_int_equal(loaded->weights.size, adapter->weights.size);
        assert_memory_equal(loaded->weights.data, adapter->weights.data, adapter->weights.size);
        hr_adapter_close(loaded);
        hr_adapter_close(adapter);
        hr_model_close(model);
    }
}

static bool load_with(const hr_adapter *adapter, const char *key, const char *value) {
    hr_path folder = save(adapter), path = hr_path_join(folder.text, "adapter_config.json");
    json_t *config;
    assert_ok(hr_json_load(path.text, &config, &test_error));
    json_object_set_new(config, key, json_loads(value, JSON_DECODE_ANY, NULL));
    assert_ok(hr_json_save(path.text, config, &test_error));
    json_decref(config);
    hr_adapter *loaded;
    bool ok = hr_adapter_load(&loaded, adapter->model, folder.text, team_of(1), &test_error);
    hr_adapter_close(loaded);
    return ok;
}

static void a_config_that_would_compute_otherwise_is_refused(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"peft_type", "\"IA3\"", "IA3"},
        {"use_dora", "true", "use_dora"},
        {"r", "4", "is 3 x 36"},
        {"r", "1e9", "from 1 to"},
        {"lora_alpha", "\"16\"", "lora_alpha"},
        {"init_lora_weights", "\"pissa_niter_4\"", "pissa_niter_4"},
        {"init_lora_weights", "\"olora\"", "olora"},
    };
    hr_model *model = random_model("llama", HR_F32, 1);
    hr_adapter *adapter = random_adapter(model, 2), *other;
    for (size_t i = 0; i < HR_COUNT(cases); i++)
        assert_fails(load_with(adapter, cases[i][0], cases[i][1]), cases[i][2]);
    assert_ok(load_with(adapter, "init_lora_weights", "\"gaussian\""));
    hr_lora_shape shape = {.rank = 1, .targets = (const char *[]){"proj", NULL}};
    assert_fails(hr_adapter_create(&other, model, &shape, &test_error), "choose from q_proj");
    hr_adapter_close(adapter);
    hr_model_close(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_adapter_comes_back_from_its_folder),
        cmocka_unit_test(a_config_that_would_compute_otherwise_is_refused),
    };
    return cmocka_run_group_tests(tests, compute_setup, compute_teardown);
}
