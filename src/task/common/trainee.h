// A language model under training, with its pass and its packer: what every loss builds on.
#ifndef HR_TASK_COMMON_TRAINEE_H
#define HR_TASK_COMMON_TRAINEE_H

#include "task/common/deal.h"
#include "task/common/shards.h"
#include "task/common/trained.h"

// A model that only scores the trainee's batches: its reference, or a teacher.
typedef struct {
    hr_model *model;
    hr_adapter *adapter; // or NULL
    hr_pass *pass;
    hr_shards shards; // unless the model is the trainee's too
    hr_weight_hooks hooks;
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
    hr_deal deal;     // its comm is NULL unless the trainee is one of several ranks
    hr_shards shards; // with learn.shard on several ranks
    hr_weight_hooks hooks;
    float *gradient;
    hr_frozen frozen;
    struct {
        double coefficient, loss;
        size_t targets;
    } balance;
} hr_trainee;

// Plans `bytes` of memory. Close it even after a failure.
bool hr_trainee_open(hr_trainee *trainee, const hr_run_config *config,
                     const hr_trainee_needs *needs, hr_team *team, size_t *bytes, hr_error *err);
bool hr_trainee_load(hr_trainee *trainee, hr_error *err);
void hr_trainee_close(hr_trainee *trainee);

hr_weights *hr_trainee_parameters(hr_trainee *trainee);
// Before loading, for parameters that have more tensors after those. Returns whether they are
// split; then the trainee loads them, and hr_shards_extra has the added ones.
bool hr_trainee_extend(hr_trainee *trainee, hr_weights *parameters);
// By config key, what a resumed run may not change. The caller owns the object.
json_t *hr_trainee_identity(const hr_trainee *trainee);
// A loss makes these two calls in `compute`, around its batches, which it takes from the deal.
// `targets` are those of the whole step, on all ranks. For a mixture of experts, each
// hr_pass_backward then adds the gradient of the balancing loss, weighted by the packer's present
// share of those targets, and the end sets "balance_loss" in `metrics`.
void hr_trainee_begin_step(hr_trainee *trainee, size_t targets, float *gradient);
void hr_trainee_end_step(hr_trainee *trainee, json_t *metrics);
// Opens the passes and the packer anew, for batches of `rows`. Loading does this; records stored
// before rollout.max_length was lowered may need it again.
bool hr_trainee_open_passes(hr_trainee *trainee, int rows, hr_pass_mode mode, hr_error *err);
// For that call, from trainee_ranks.c.
void hr_trainee_set_hooks(hr_trainee *trainee);

#endif
