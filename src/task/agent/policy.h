// The policy loss, `grpo`, and its gradient over the groups of one step.
//
// A = (R - mean) / (std + 1e-6) within a group. With pi the learner's probability of a sampled
// token and mu the one that the actor recorded, w = min(pi / mu, 2) is held constant, and the loss
// is the sum of -w * r * A over sampled tokens, divided by their number. A batch gets one update,
// so the ratio r to the weights before it is 1 and is never clipped; its gradient is that of log
// pi.
#ifndef HR_TASK_AGENT_POLICY_H
#define HR_TASK_AGENT_POLICY_H

#include "store/episode.h"
#include "task/common/trainee.h"

typedef struct hr_policy hr_policy;

typedef struct {
    double loss, reward_mean;
    double weight_mean, capped_share; // of the importance weights
    int64_t episodes, successes, judged, cut;
    int64_t tokens, trained_tokens; // before prefixes are shared
    int64_t rows, batches;          // computed
} hr_policy_stats;

bool hr_policy_open(hr_policy **out, hr_trainee *trainee, hr_error *err);
void hr_policy_close(hr_policy *policy);

// Adds to `gradient`, which has the layout of the weights that train. Failed episodes are left out.
bool hr_policy_gradient(hr_policy *policy, const hr_episode_group *groups, size_t count,
                        float *gradient, hr_policy_stats *stats, hr_error *err);

#endif
