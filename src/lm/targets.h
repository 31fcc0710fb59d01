// Log-probabilities of chosen tokens after a forward pass, and their gradient.
#ifndef HR_LM_TARGETS_H
#define HR_LM_TARGETS_H

#include "lm/pass.h"

// A token to predict from a row.
typedef struct {
    int32_t row, token;
    float temperature;
    int32_t sequence, position; // the caller's
    float logprob;              // filled in
} hr_target;

// The derivative of the loss by the target's log-probability. Called from any thread.
typedef float hr_loss_slope(const void *context, const hr_target *target);

// Finds the log-probability of targets, a chunk of logits at a time. They are in order of row, and
// those of a row have one temperature. With a `slope`, also does hr_pass_logits_backward.
void hr_pass_targets(hr_pass *pass, hr_target *targets, size_t count, hr_loss_slope *slope,
                     const void *context);

typedef struct {
    hr_loss_slope *slope; // or NULL, for no gradient
    const void *context;
    float *entropies;    // filled in for each target: that of its row's softmax. May be NULL
    float entropy_slope; // the derivative of the loss by each of them; 0 if they are NULL
} hr_target_loss;

// hr_pass_targets for a loss that may also depend on entropies.
void hr_pass_target_loss(hr_pass *pass, hr_target *targets, size_t count,
                         const hr_target_loss *loss);

// A second head beside the logits: one number for a row, from its output of the final norm.
typedef struct {
    hr_vector weight, bias; // [hidden] and [1]
} hr_value_head;

// For each target, the value of its row.
void hr_pass_values(hr_pass *pass, const hr_value_head *head, const hr_target *targets,
                    size_t count, float *values);
// Before hr_pass_backward, with the derivative of the loss by each of those values.
void hr_pass_values_backward(hr_pass *pass, const hr_value_head *head, const hr_target *targets,
                             size_t count, const float *slopes);

#endif
