#ifndef HR_RUN_STATUS_H
#define HR_RUN_STATUS_H

#include "base/json.h"
#include "run/config.h"
#include "run/lookup.h"

// What `status --json` prints, during or after a run. `name` is as for run/lookup.h. The caller
// owns *status.
bool hr_run_status(const char *name, json_t **status, hr_error *err);
// The same, for a run that was just looked up.
bool hr_found_run_status(const hr_found_run *run, json_t **status, hr_error *err);
// After hr_train. The config has the store's password, which the run folder lacks.
bool hr_run_own_status(const hr_run_config *config, json_t **status, hr_error *err);

#endif
