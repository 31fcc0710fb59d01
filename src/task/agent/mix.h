// The entries of env.mix: for each, an environment, its rows and its weight.
#ifndef HR_TASK_AGENT_MIX_H
#define HR_TASK_AGENT_MIX_H

#include "task/agent/environment.h"
#include "task/common/source.h"

enum { HR_MAX_MIX = 32 };

typedef struct {
    const char *name; // NULL for the one entry of a config without a mix
    double weight;    // 0 is only evaluated
    hr_environment_settings env;
    const json_t *shared_options; // from beside `mix`, for those that env.options lacks
    hr_lm_settings lm;            // the run's, with the entry's own keys of data and evaluation
    hr_row_use use;
} hr_mix_entry;

// The task's `more_settings`.
bool hr_mix_settings(hr_run_config *config, hr_made_rows *rows, hr_error *err);
// Gives each entry what it leaves to the keys beside `mix`.
void hr_mix_settle(hr_run_config *config);
// Puts the entry's key, if it has one, before the message. Always false.
bool hr_mix_blame(const hr_mix_entry *entry, hr_error *err);
// As hr_warn_of_trained_rows, for each entry.
void hr_mix_warn_of_trained_rows(const hr_run_config *config);

#endif
