// Checkpoints: RUN/checkpoints/step-N/, each written under another name and then renamed.
#ifndef HR_RUN_CHECKPOINT_H
#define HR_RUN_CHECKPOINT_H

#include "nn/optimizer.h"
#include "nn/weights.h"
#include "run/steps.h"

#define HR_WEIGHTS_FILE "weights.safetensors"
// Only beside kept tensors, which are then the weights.
#define HR_PARAMETERS_FILE "parameters.safetensors"

// With the store's groups, all that a replay window and its sampler are made from.
typedef struct {
    int64_t admitted, drawn; // samples
    double credit;           // draws that are paid for
    int64_t first_step;      // that admitted its oldest sample; 0 if it has none
} hr_window_mark;

typedef struct {
    int64_t step;
    double elapsed_s; // of training, which learn.minutes limits
    hr_window_mark window;
} hr_run_position;

// `kept` may be NULL, here and below. Otherwise they are the checkpoint's weights.
bool hr_checkpoint_save(const char *run, hr_run_position position, const hr_weights *parameters,
                        const hr_weights *kept, const hr_optimizer *optimizer, hr_error *err);
// For a learner outside: makes the empty folder that it fills, and then makes that a checkpoint.
bool hr_checkpoint_prepare(const char *run, int64_t epoch, hr_path *folder, hr_error *err);
bool hr_checkpoint_adopt(const char *run, const char *folder, hr_run_position position,
                         hr_error *err);
// As hr_checkpoint_resume, but reads no tensor. *folder is empty if there is none.
bool hr_checkpoint_choose(const char *run, hr_run_position *position, hr_path *folder,
                          hr_error *err);
// For a step that has its checkpoint already.
bool hr_checkpoint_save_time(const char *run, hr_run_position position, hr_error *err);
// From the newest that is whole, setting damaged ones aside. Sets *found.
bool hr_checkpoint_resume(const char *run, hr_run_position *position, hr_weights *parameters,
                          hr_weights *kept, hr_optimizer *optimizer, hr_team *team, bool *found,
                          hr_error *err);
bool hr_checkpoint_position(const char *run, int64_t step, hr_run_position *position,
                            hr_error *err);
// The verified parameter file of a step. The optimizer's files are not read.
bool hr_checkpoint_weights(const char *run, int64_t step, hr_path *weights, hr_error *err);
// The same for the checkpoint `which`: "last", "best" or a step.
bool hr_checkpoint_find(const char *run, const char *which, hr_path *weights, int64_t *step,
                        hr_error *err);

// Adds their steps.
bool hr_checkpoint_list(const char *run, hr_steps *steps, hr_error *err);
int64_t hr_checkpoint_bytes(const char *run, int64_t step);
// Safe while another is being saved.
bool hr_checkpoint_remove(const char *run, int64_t step, hr_error *err);

#endif
