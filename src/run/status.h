#ifndef HR_RUN_STATUS_H
#define HR_RUN_STATUS_H

#include "base/json.h"

// What `status --json` prints, during or after a run. `name` is as for run/lookup.h. The caller
// owns *status.
bool hr_run_status(const char *name, json_t **status, hr_error *err);

#endif
