// Checkpoints: RUN/checkpoints/step-N/, each written under another name and then renamed.
#ifndef HR_RUN_CHECKPOINT_H
#define HR_RUN_CHECKPOINT_H

#include "nn/optimizer.h"
#include "nn/weights.h"

typedef struct {
    int64_t step;
    double elapsed_s; // of training, which learn.minutes limits
} hr_run_position;

// Then removes all but the newest `keep`, unless that is 0.
bool hr_checkpoint_save(const char *run, hr_run_position position, const hr_weights *parameters,
                        const hr_optimizer *optimizer, int64_t keep, hr_error *err);
// For a step that has its checkpoint already.
bool hr_checkpoint_save_time(const char *run, hr_run_position position, hr_error *err);
// From the newest that is whole, setting damaged ones aside. Sets *found.
bool hr_checkpoint_resume(const char *run, hr_run_position *position, hr_weights *parameters,
                          hr_optimizer *optimizer, hr_team *team, bool *found, hr_error *err);
// The verified parameter file of the checkpoint `which`: "last", or a step.
bool hr_checkpoint_find(const char *run, const char *which, hr_path *weights, int64_t *step,
                        hr_error *err);

#endif
