// The policy loss and its gradient over the groups of one step, in as many updates as are asked
// for. Each costs one forward and one backward pass. The first also records what the later ones
// hold constant: the old log-probabilities and values, and the reference's log-probabilities.
#ifndef HR_TASK_AGENT_POLICY_H
#define HR_TASK_AGENT_POLICY_H

#include "store/episode.h"
#include "task/agent/critic.h"
#include "task/agent/method.h"

typedef struct hr_policy hr_policy;

typedef struct {
    double loss;
    double reward, penalty; // means over episodes
    // Means over trained tokens. `gap` is |log old - log recorded|.
    double weight, capped, clipped, gap, entropy, kl, value, value_loss;
    double largest_gap;
    int64_t episodes, tokens, trained_tokens; // before prefixes are shared
    int64_t rows, batches;                    // computed
} hr_policy_stats;

// All three must outlive the policy. The critic is read only if the method has one, and likewise
// the trainee's frozen pass.
bool hr_policy_open(hr_policy **out, const hr_method *method, hr_trainee *trainee,
                    const hr_critic *critic, hr_error *err);
void hr_policy_close(hr_policy *policy);

// Begins a step. The groups must stay until its last update. Failed episodes are left out.
bool hr_policy_take(hr_policy *policy, const hr_episode_group *groups, size_t count, hr_error *err);
// The next update. Adds to `gradient`, which has the layout of the weights that train, and sets
// those of the `stats` in `metrics` that the method has.
bool hr_policy_gradient(hr_policy *policy, float *gradient, hr_policy_stats *stats, json_t *metrics,
                        hr_error *err);

// For packing the step that was taken in another way.
hr_packed_sequence *hr_policy_sequences(hr_policy *policy, size_t *count);

typedef struct {
    int32_t episode; // of the step
    float advantage, recorded;
    float share, episode_share; // of the step's loss, and of its episode's trained tokens
} hr_target_terms;

hr_target_terms hr_policy_terms(const hr_policy *policy, const hr_target *target);
// Sets the metrics that need no pass.
bool hr_policy_report_step(const hr_policy *policy, int64_t rows, json_t *metrics, hr_error *err);

#endif
