// The loss of a Go network on a batch of positions, and its gradient.
#ifndef HR_GO_TRAINING_H
#define HR_GO_TRAINING_H

#include "go/network.h"

// All for the side to move, before the symmetry. A target whose weight is 0 is not read.
typedef struct {
    hr_go_input input;
    uint8_t symmetry;
    float policy[HR_GO_MAX_MOVES], reply[HR_GO_MAX_MOVES]; // the second is the opponent's next
    float value;                                           // from -1 to 1
    float lead;
    int8_t ownership[HR_GO_MAX_POINTS];
    float policy_weight, reply_weight, value_weight, area_weight; // the last for lead and ownership
} hr_go_sample;

// Each is a mean over the batch. `zero` has only the first two.
typedef struct {
    double policy, value, reply, lead, ownership;
} hr_go_losses;

typedef struct hr_go_trainer hr_go_trainer;

size_t hr_go_trainer_bytes(const hr_go_network *network, int threads);
// For the network's own board size. The network must outlive the trainer.
bool hr_go_trainer_open(hr_go_trainer **out, const hr_go_network *network, hr_team *team,
                        hr_error *err);
// Accepts NULL.
void hr_go_trainer_close(hr_go_trainer *trainer);

// Called on any of the team's threads.
typedef void hr_go_sample_fn(void *context, int index, hr_go_sample *sample);

// Returns the sum of the losses, each times its coefficient, and adds its gradient to `gradient`
// unless that is NULL. The result does not depend on the number of threads.
double hr_go_trainer_run(hr_go_trainer *trainer, const float *values, int count,
                         hr_go_sample_fn *draw, void *context, const hr_go_losses *coefficients,
                         float *gradient, hr_go_losses *losses);

#endif
