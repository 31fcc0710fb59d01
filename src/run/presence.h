// A worker's signs of life, sent from a thread and a handle of their own.
#ifndef HR_RUN_PRESENCE_H
#define HR_RUN_PRESENCE_H

#include "run/config.h"
#include "store/store.h"

typedef struct hr_presence hr_presence;

// The store must exist. A report that fails is left out, as the role meets the same fault.
bool hr_presence_start(hr_presence **out, const hr_run_config *config, hr_role role, int ranks,
                       hr_error *err);
uint64_t hr_presence_id(const hr_presence *presence);
// Cheap, and safe from any thread. `done` counts from the start of this process.
void hr_presence_note(hr_presence *presence, hr_role role, hr_weights_version version,
                      int64_t done);
// Likewise. Its next report has the means of these, or those of the last if there were none.
void hr_presence_spend(hr_presence *presence, hr_load load, double seconds);
// The claims that it renews from now on, so that they outlast any step of an actor, and lapse soon
// after its death.
bool hr_presence_hold(hr_presence *presence, const int64_t *ids, size_t count, hr_error *err);
double hr_presence_claim_seconds(const hr_run_config *config);
// A handle that never waits for a store that is cut off.
bool hr_presence_open_store(hr_store **out, const hr_run_config *config, hr_error *err);
// Reports that the worker has left. NULL is allowed.
void hr_presence_close(hr_presence *presence);

#endif
