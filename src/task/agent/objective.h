// The loss of one sampled token, and its derivatives. Averaging over tokens is the caller's.
#ifndef HR_TASK_AGENT_OBJECTIVE_H
#define HR_TASK_AGENT_OBJECTIVE_H

#include "task/agent/method.h"

// Log-probabilities of the token, and what it is taught.
typedef struct {
    double now, old, recorded, reference; // the last is read only with a KL term
    double log_ratio;                     // now - old, or its mean over the episode
    double advantage;
} hr_token_view;

typedef struct {
    double loss, slope; // by `now`. Both include the KL term
    double weight, kl;
    bool capped, clipped; // the importance weight; the ratio
} hr_token_loss;

hr_token_loss hr_policy_objective(const hr_method *method, const hr_token_view *token);

typedef struct {
    double loss, slope; // by `value`. Neither includes value_coef
} hr_value_loss;

hr_value_loss hr_value_objective(const hr_method *method, double value, double old, double goal);

#endif
