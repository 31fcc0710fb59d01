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

#endif
