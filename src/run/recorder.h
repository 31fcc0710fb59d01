// Publishes weights and writes checkpoints while the learner computes its next gradient. That only
// reads the parameters and leaves the moments alone, so the recorder can borrow them until the
// optimizer next steps. A task that publishes nothing, or has a window, may have steps far shorter
// than a checkpoint takes, so its state is copied instead, if it is small. Parameters that are
// spread over ranks can be fetched only between steps: they are gathered for publishing as the job
// is submitted, and no step runs during their checkpoint. A learner outside is asked for them.
#ifndef HR_RUN_RECORDER_H
#define HR_RUN_RECORDER_H

#include "run/checkpoint.h"
#include "run/gate.h"
#include "run/metrics.h"
#include "run/pruner.h"

typedef struct {
    hr_run_position position;
    bool publish, checkpoint, evaluate;
} hr_recording;

// The caller sets the members down to `published_type`.
typedef struct {
    const hr_run_config *config;
    const hr_weights *parameters, *kept; // the second may be NULL
    const hr_optimizer *optimizer;
    hr_metrics *metrics;
    hr_evaluator *evaluator;
    hr_pruner *pruner;
    hr_gate *gate;           // which gets the weights in place of the store, or NULL
    int64_t checkpoint_step; // of the last, or HR_NO_STEP
    hr_type published_type;

    hr_chore chore;
    hr_store *store;
    hr_buf published;
    int64_t published_step, epoch;
    hr_path unfinished; // the checkpoint that a learner outside is writing
    hr_recording job;
    // What the job saves: views of the learner's state, or of `copy`.
    hr_weights saved_parameters, saved_kept;
    hr_optimizer saved_optimizer;
    hr_arena copy;
} hr_recorder;

// The memory that it adds.
size_t hr_recorder_bytes(const hr_run_config *config, const hr_weights *parameters,
                         const hr_weights *kept);
// Starts the gate too, at the step where the run resumes. Close it even after a failure.
bool hr_recorder_start(hr_recorder *recorder, int64_t epoch, int64_t step, hr_error *err);
// Waits for the last job, and begins this one, unless it is empty. The step must be committed.
bool hr_recorder_submit(hr_recorder *recorder, hr_recording job, hr_error *err);
// While it is true, wait for the chore before changing the parameters or the optimizer.
bool hr_recorder_is_borrowing(hr_recorder *recorder);
void hr_recorder_close(hr_recorder *recorder);

#endif
