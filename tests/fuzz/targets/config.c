// A run's or a simulated cluster's config file, and then overrides.
#include "run/config.h"
#include "base/yaml.h"
#include "fuzz/fuzz.h"
#include "run/cluster_file.h"
#include "run/place.h"
#include "task/tasks.h"

static void require_written_alike(fuzz_bytes text) {
    hr_yaml first, second;
    if (!fuzz_ok(hr_yaml_parse(&first, text.data, text.size, "config", &test_error)))
        return;
    hr_buf written = {0};
    assert_ok(hr_yaml_append(&written, first.value, &test_error));
    assert_ok(hr_yaml_parse(&second, written.data, written.size, "written", &test_error));
    require(json_equal(first.value, second.value));
    hr_buf_free(&written);
    hr_yaml_free(&first);
    hr_yaml_free(&second);
}

// A run must be able to resume from the config that it saved.
static void require_saved_alike(const hr_run_config *config) {
    hr_run_config again;
    json_t *changes;
    assert_ok(hr_settings_save(config->settings, "config.yaml", &test_error));
    assert_ok(hr_run_config_open_saved(&again, ".", hr_tasks, &test_error));
    assert_ok(hr_settings_compare(config->settings, again.settings, &changes, &test_error));
    json_decref(changes);
    hr_run_config_close(&again);
}

static void run(fuzz_bytes input) {
    fuzz_bytes text = fuzz_part(&input);
    require_written_alike(text);
    const char *overrides[8];
    size_t count = 0;
    while (input.size && count < HR_COUNT(overrides))
        overrides[count++] = fuzz_text(&input).data;
    fuzz_write("given.yaml", text.data, text.size, 0);
    hr_run_config config;
    if (fuzz_ok(
            hr_run_config_open(&config, "given.yaml", overrides, count, hr_tasks, &test_error)) &&
        fuzz_ok(hr_run_check_store(&config, &test_error)))
        require_saved_alike(&config);
    hr_run_config_close(&config);
    hr_cluster_file cluster;
    fuzz_ok(hr_cluster_file_open(&cluster, "given.yaml", overrides, count, &test_error));
    hr_cluster_file_close(&cluster);
}

const fuzz_target fuzz_config = {"config", run, NULL, 500};
