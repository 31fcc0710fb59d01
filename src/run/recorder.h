// Publishes weights and writes checkpoints while the learner computes its next gradient. That only
// reads the parameters and leaves the moments alone, so nothing is copied: the learner waits for
// the chore before it next steps the optimizer, and by then there is rarely anything to wait for.
#ifndef HR_RUN_RECORDER_H
#define HR_RUN_RECORDER_H

#include "run/checkpoint.h"
#include "run/metrics.h"
#include "run/pruner.h"

typedef struct {
    hr_run_position position;
    bool publish, checkpoint, evaluate;
} hr_recording;

// The caller sets the members down to `published_type`.
typedef struct {
    const hr_run_config *config;
    const hr_weights *parameters;
    const hr_optimizer *optimizer;
    hr_metrics *metrics;
    hr_evaluator *evaluator;
    hr_pruner *pruner;
    int64_t checkpoint_step; // of the last, or HR_NO_STEP
    hr_type published_type;

    hr_chore chore;
    hr_store *store;
    hr_buf published;
    hr_recording job;
} hr_recorder;

// Close it even after a failure.
bool hr_recorder_start(hr_recorder *recorder, int64_t epoch, hr_error *err);
// Waits for the last job, and begins this one. The step must be committed.
bool hr_recorder_submit(hr_recorder *recorder, hr_recording job, hr_error *err);
void hr_recorder_close(hr_recorder *recorder);

#endif
