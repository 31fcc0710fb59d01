// Finds a run's store: in its folder, or on the server that `store` names.
#ifndef HR_RUN_PLACE_H
#define HR_RUN_PLACE_H

#include "run/config.h"
#include "store/store.h"

// Refuses a `store` whose variables are not set. Only roles ask, as other commands need no store.
bool hr_run_check_store(const hr_run_config *config, hr_error *err);
// `store` as it may be shown and saved; empty without one.
hr_path hr_run_shown_store(const hr_run_config *config);
// For the run of config->id, or without one for whichever has the name. It points into the config.
hr_store_address hr_run_address(const hr_run_config *config);
// For a thread of a run that is enrolled. Fails if the store is not there.
bool hr_run_open_store(hr_store **out, const hr_run_config *config, hr_store_access access,
                       hr_error *err);
// Read-only, wherever the folder's run keeps it. *out is NULL if the store is not made yet.
bool hr_run_open_saved_store(hr_store **out, const char *folder, hr_error *err);

#endif
