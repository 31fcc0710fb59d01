#include "task/common/held_out.h"

#include "base/log.h"
#include "run/folder.h"

void hr_warn_of_trained_rows(const hr_run_config *config) {
    const hr_lm_settings *settings = hr_lm_settings_of(config);
    if (!settings->data || settings->eval_data || !hr_settings_given(config->settings, "eval"))
        return;
    hr_run_config saved;
    hr_error ignored;
    if (hr_run_config_open_saved(&saved, config->run, config->tasks, &ignored) &&
        saved.task == config->task &&
        (!hr_settings_given(saved.settings, "eval") || hr_lm_settings_of(&saved)->eval_data))
        hr_log("the run trained on every row of its data, so these are not held-out ones");
    hr_run_config_close(&saved);
}

// A new run has no such past, nor has one that --fresh is about to put in another's place.
bool hr_run_is_resumed(const hr_run_config *config) {
    hr_run_record record;
    hr_error ignored;
    bool resumed =
        hr_run_record_load(&record, config->run, &ignored) && record.started == config->started;
    json_decref(record.identity);
    return resumed;
}

void hr_warn_of_trained_rows_on_resume(const hr_run_config *config) {
    if (hr_run_is_resumed(config))
        hr_warn_of_trained_rows(config);
}
