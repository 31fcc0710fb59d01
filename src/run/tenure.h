// A learner's hold on a run: the folder's lock, the store's lease, and the fence between it and the
// learner before it. docs/fleet/standby.md has the rules.
#ifndef HR_RUN_TENURE_H
#define HR_RUN_TENURE_H

#include "run/folder.h"
#include "run/lease.h"
#include "run/lock.h"
#include "run/presence.h"
#include "run/train.h"

typedef struct {
    hr_run_config *config;
    const hr_train_options *options;
    hr_run_lock lock;
    hr_run_record record; // as it was before this learner took over, without the identity
    hr_fence fence;
    hr_lease lease;
    hr_presence *presence;
    bool has_lease, stood_by;
} hr_tenure;

// Refuses at once what can be refused, sets config->started, and changes nothing on disk. Close it
// even after a failure.
bool hr_tenure_open(hr_tenure *tenure, hr_run_config *config, const hr_train_options *options,
                    hr_error *err);
// Becomes the run's learner and sets *taken. One that has to stand by first may instead see the run
// finish, or be stopped.
bool hr_tenure_take(hr_tenure *tenure, json_t *identity, json_t *terms, bool *taken, hr_error *err);
// For when the learner has failed or ended. If it was replaced, fails with that as the cause.
bool hr_tenure_check(hr_tenure *tenure, hr_error *err);
// Once no other thread writes. Gives the lease up.
void hr_tenure_close(hr_tenure *tenure);

#endif
