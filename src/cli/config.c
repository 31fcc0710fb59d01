#include "cli/commands.h"
#include "task/tasks.h"

#include <stdio.h>

static bool print_plainly(json_t *values, hr_error *err) {
    hr_buf text = {0};
    const char *key;
    json_t *value;
    json_object_foreach(values, key, value) {
        if (json_is_null(value))
            continue;
        hr_buf_printf(&text, "%s: ", key);
        hr_json_append(&text, value);
        hr_buf_putc(&text, '\n');
    }
    bool ok = hr_buf_check(&text, err);
    fputs(ok ? hr_buf_text(&text) : "", stdout);
    hr_buf_free(&text);
    return ok;
}

static bool run(const hr_args *args, hr_error *err) {
    hr_run_config config;
    bool ok = hr_run_config_open(&config, args->subject, args->overrides,
                                 (size_t)args->override_count, hr_tasks, err);
    if (ok) {
        json_t *values = hr_settings_resolved(config.settings);
        ok = hr_args_text(args, "json") ? hr_print_json(json_incref(values), err)
                                        : print_plainly(values, err);
    }
    hr_run_config_close(&config);
    return ok;
}

const hr_command hr_config_command = {
    .name = "config",
    .subject = "CONFIG",
    .summary = "Check a config's keys, and show their values with the defaults",
    .details = "Opens no model, data or environment. --json also lists the keys without a value.",
    .example = "headrace config examples/calculator.yaml learn.lr=2e-4",
    .takes_overrides = true,
    .flags = {HR_FLAG_JSON},
    .run = run,
};
