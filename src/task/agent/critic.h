// The parameters of a run that has a value head: those of the adapter or the model, at their own
// offsets, and then the head's, in one buffer. The adapter and the model never list the head, so
// whatever reads a checkpoint through them (an actor, `eval`, `export`) passes over it.
#ifndef HR_TASK_AGENT_CRITIC_H
#define HR_TASK_AGENT_CRITIC_H

#include "task/common/trainee.h"

typedef struct {
    hr_weights parameters;
    hr_weights *policy; // the trainee's
    hr_shards *shards;  // which hold the parameters if they are split, or NULL
    int weight, bias;
} hr_critic;

// After hr_trainee_open. Close it even after a failure, and not before the trainee's last use.
bool hr_critic_open(hr_critic *critic, hr_trainee *trainee, hr_error *err);
// After hr_trainee_load. Moves the trainee's parameters into the buffer; the head starts at zero.
bool hr_critic_load(hr_critic *critic, hr_error *err);
void hr_critic_close(hr_critic *critic);

// `gradient` has the layout of critic->parameters. Split ones have a gradient of their own.
hr_value_head hr_critic_head(const hr_critic *critic, float *gradient);

#endif
