// Shared by policy_step.c, which takes a step's groups, and policy.c, which trains on them.
#ifndef HR_TASK_AGENT_POLICY_STATE_H
#define HR_TASK_AGENT_POLICY_STATE_H

#include "task/agent/policy.h"

// What the first update finds out about a sampled token.
typedef struct {
    float old, reference, old_value, advantage;
} token_note;

// An episode, whose sequences share all this.
typedef struct {
    int64_t trained_tokens;
    double reward, advantage;
    double log_ratio; // the mean in this update, if the method uses it
} lesson;

// A sequence of an episode.
typedef struct {
    const hr_trace *trace;
    size_t lesson;
    size_t first_note; // there is one for each position
    bool estimated;    // its notes have the critic's advantages
} strand;

struct hr_policy {
    const hr_method *method;
    hr_trainee *trainee;
    const hr_critic *critic;
    lesson *lessons;
    strand *strands;
    hr_packed_sequence *sequences; // one for each strand, in the packer's order
    size_t sequence_count;
    token_note *notes;
    float *scratch; // a number for each target of a batch
    double *ratios; // for each episode, on their way to the other ranks
    size_t ratio_capacity;
    size_t sequence_capacity, strand_capacity, lesson_capacity, note_capacity, scratch_capacity;
    hr_policy_stats step; // what is known before any pass
    int update;
};

static inline lesson *lesson_of(const hr_policy *policy, const hr_target *target) {
    return &policy->lessons[policy->strands[target->sequence].lesson];
}

// The part of the step's loss that one token makes up. It does not depend on the token's batch.
double hr_policy_share(const hr_policy *policy, const hr_target *target);

#endif
