// The transformer's one forward pass, for generation, scoring and training, and its backward
// pass. A pass owns its activations, sized up front, and is used by one thread at a time.
#ifndef HR_LM_PASS_H
#define HR_LM_PASS_H

#include "lm/adapter.h"
#include "lm/batch.h"

typedef struct hr_pass hr_pass;

typedef enum {
    HR_PASS_INFER,
    HR_PASS_TRAIN,
    HR_PASS_TRAIN_RECOMPUTE, // keeps only each layer's input: less memory, half again the time
} hr_pass_mode;

// The memory of one stage of the base model: a layer, or HR_OUTER_STAGE for all the rest.
// Both point at the stage's first byte.
enum { HR_OUTER_STAGE = -1 };
typedef struct {
    const uint8_t *weights;
    uint8_t *gradient; // NULL if they are frozen
} hr_stage_memory;

// For weights that are not simply resident. A stage is used only between acquire and release.
typedef struct {
    hr_stage_memory (*acquire)(void *context, int stage);
    void (*release)(void *context, int stage);
    // This batch has added all that it will to the stage's gradient, the adapter's included, but
    // for earlier layers that share its block.
    void (*gradient_ready)(void *context, int stage);
    void *context;
} hr_weight_hooks;

typedef struct {
    hr_pass_mode mode;
    int rows, context, logit_rows; // the most of each
    int rank;                      // the most of any adapter that will be set
    // Layer 0 of a paged cache, with each next layer hr_kv_page_bytes further on. With NULL, a
    // batch must hold its whole context, and row i must have slot i.
    const hr_kv *cache;
    const hr_weight_hooks *hooks; // may be NULL
} hr_pass_plan;

size_t hr_pass_bytes(const hr_model *model, const hr_pass_plan *plan, int threads);
bool hr_pass_open(hr_pass **out, const hr_model *model, const hr_pass_plan *plan, hr_team *team,
                  hr_error *err);
void hr_pass_close(hr_pass *pass);

// NULL runs the base model.
void hr_pass_set_adapter(hr_pass *pass, const hr_adapter *adapter);
// Where the backward pass adds gradients: in the adapter's layout if one is set, and otherwise in
// the model's, which must then be f32.
void hr_pass_set_gradient(hr_pass *pass, float *gradient);

// The balancing loss of a mixture is transformers' load_balancing_loss_func over the rows of one
// batch. hr_pass_backward passes it to this function, and adds its gradient times the result.
typedef double hr_balance_weight(void *context, double loss);
void hr_pass_set_balance(hr_pass *pass, hr_balance_weight *weight, void *context);

// The batch must stay as it is until the last of the calls below. One with no rows only goes
// through the hooks.
void hr_pass_forward(hr_pass *pass, const hr_batch *batch);
// Fails if the weights could not be read from disk, and the forward pass's results are then junk.
bool hr_pass_check(const hr_pass *pass, hr_error *err);
// [count, vocab] for these rows of the batch, valid until the next call.
hr_view hr_pass_logits(hr_pass *pass, const int32_t *rows, int count);
// After the caller has replaced those logits by their gradient.
void hr_pass_logits_backward(hr_pass *pass, const int32_t *rows, int count);
// Once, after all hr_pass_logits_backward.
void hr_pass_backward(hr_pass *pass);

#endif
