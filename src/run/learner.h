// The learner's loop: take a batch, compute, commit. It waits only when no batch is ready.
// Its recorder, evaluator, pruner and gate do all else, each on a thread of its own.
#ifndef HR_RUN_LEARNER_H
#define HR_RUN_LEARNER_H

#include "run/deliveries.h"
#include "run/progress.h"
#include "run/recorder.h"
#include "run/replica.h"
#include "run/republish.h"
#include "run/window.h"

#include <stdatomic.h>

// Storing is all between two steps but the wait for a batch: the store, publishing and checkpoints.
typedef enum { HR_WAITING, HR_COMPUTING, HR_STORING } hr_activity;

typedef struct {
    const hr_run_config *config;
    hr_team *team;
    hr_replica replica;
    hr_weights *kept; // or NULL
    json_t *terms;    // for the manifest
    hr_store *store;
    hr_metrics metrics;
    hr_stored_group *groups; // a queue's batch
    hr_window window;
    hr_gate gate;
    hr_recorder recorder;
    hr_evaluator evaluator;
    hr_pruner pruner;
    hr_republisher republisher;
    hr_run_position position;
    char ending[512]; // why the run finished early, if it did
    bool finished;
    hr_team *evaluation_team; // for the caller to set, if the config has eval.every or gate.every

    // Since this process began to train.
    double clock_start, elapsed_before, last_step_end, last_pruning, last_publishing;
    bool has_core;
    _Atomic hr_activity activity;
    hr_deliveries deliveries;
    int skipped_in_a_row;
    int lanes; // of a learner outside
} hr_learner;

// Plans `bytes` of memory. Close it even after a failure.
bool hr_learner_open(hr_learner *learner, const hr_run_config *config, hr_team *team, size_t *bytes,
                     hr_error *err);
// Loads the last checkpoint, rolls the store back to it, and publishes its weights.
bool hr_learner_load(hr_learner *learner, hr_error *err);
// Trains until the run is finished or `stop` is set, and ends with a checkpoint.
bool hr_learner_run(hr_learner *learner, const atomic_bool *stop, hr_progress *progress,
                    hr_error *err);
// For any thread.
hr_activity hr_learner_activity(const hr_learner *learner);
// After a run that did not fail: waits for the evaluations, unless `stop` is set, and prunes.
bool hr_learner_finish(hr_learner *learner, hr_error *err);
// Set `stop` first, or it waits for the evaluations.
void hr_learner_close(hr_learner *learner);

#endif
