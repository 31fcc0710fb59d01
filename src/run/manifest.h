// What a learner tells the actors of other processes about its run, through the store.
#ifndef HR_RUN_MANIFEST_H
#define HR_RUN_MANIFEST_H

#include "run/config.h"
#include "store/store.h"

// Once the learner has begun its epoch, and before it publishes weights.
bool hr_manifest_publish(const hr_run_config *config, hr_store *store, hr_error *err);

#endif
