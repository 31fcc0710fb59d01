// The learner's loop: take a batch, compute, commit. It waits only when no batch is ready.
#ifndef HR_RUN_LEARNER_H
#define HR_RUN_LEARNER_H

#include "run/metrics.h"
#include "run/progress.h"
#include "run/task.h"

#include <stdatomic.h>

typedef struct {
    const hr_run_config *config;
    hr_team *team;
    void *task;
    hr_weights *parameters;
    hr_optimizer optimizer;
    hr_store *store;
    hr_metrics metrics;
    hr_stored_group *groups;
    hr_buf published;
    hr_run_position position;
    int64_t checkpoint_step; // -1 before the first
    char ending[512];        // why the run finished early, if it did
    bool finished;

    // Since this process began to train.
    double clock_start, elapsed_before, last_step_end;
    hr_group_sums last_delivered;
    int64_t last_produced;
    int skipped_in_a_row;
} hr_learner;

// Plans `bytes` of memory. Close it even after a failure.
bool hr_learner_open(hr_learner *learner, const hr_run_config *config, hr_team *team, size_t *bytes,
                     hr_error *err);
// Loads the last checkpoint, rolls the store back to it, and publishes its weights.
bool hr_learner_load(hr_learner *learner, hr_error *err);
// Trains until the run is finished or `stop` is set, and ends with a checkpoint.
bool hr_learner_run(hr_learner *learner, const atomic_bool *stop, hr_progress *progress,
                    hr_error *err);
void hr_learner_close(hr_learner *learner);

#endif
