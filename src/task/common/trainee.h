// A language model under training, with its pass and its packer: what every loss builds on.
#ifndef HR_TASK_COMMON_TRAINEE_H
#define HR_TASK_COMMON_TRAINEE_H

#include "lm/packer.h"
#include "task/common/trained.h"

// A model that only scores the trainee's batches: its reference, or a teacher.
typedef struct {
    hr_model *model;
    hr_adapter *adapter; // or NULL
    hr_pass *pass;
} hr_frozen;

typedef struct {
    hr_type base;         // under LoRA, unless learn.quant says otherwise
    int sequences;        // of the greatest length, that one batch must hold together
    bool reference;       // `frozen` is the model as the run began
    const char *teacher;  // or it is this model, or with neither there is none
    hr_type teacher_type; // of the teacher's weights
    bool balance;         // learn.balance: auto is the model's router_aux_loss_coef, and not 0
} hr_trainee_needs;

typedef struct {
    const hr_run_config *config;
    hr_team *team;
    hr_model *model;
    hr_adapter *adapter; // NULL if all weights train
    int max_length, enough_rows;
    hr_pass_plan plan;
    hr_pass *pass;
    hr_packer packer;
    hr_frozen frozen;
    struct {
        double coefficient, loss;
        size_t targets;
        json_t *metrics; // NULL until a step begins
    } balance;
} hr_trainee;

// Plans `bytes` of memory. Close it even after a failure.
bool hr_trainee_open(hr_trainee *trainee, const hr_run_config *config,
                     const hr_trainee_needs *needs, hr_team *team, size_t *bytes, hr_error *err);
bool hr_trainee_load(hr_trainee *trainee, hr_error *err);
void hr_trainee_close(hr_trainee *trainee);

hr_weights *hr_trainee_parameters(hr_trainee *trainee);
// By config key, what a resumed run may not change. The caller owns the object.
json_t *hr_trainee_identity(const hr_trainee *trainee);
// A loss makes this one call in `compute`, before its first hr_pass_backward, with the number of
// targets that the packer will give it over the whole step. For a mixture of experts, each
// hr_pass_backward then adds the gradient of the balancing loss, weighted by the packer's present
// share of those targets, and keeps "balance_loss" in `metrics` up to date.
void hr_trainee_begin_step(hr_trainee *trainee, size_t targets, json_t *metrics);
// Opens the passes and the packer anew, for batches of `rows`. Loading does this; records stored
// before rollout.max_length was lowered may need it again.
bool hr_trainee_open_passes(hr_trainee *trainee, int rows, hr_pass_mode mode, hr_error *err);

#endif
