// Small random Go networks, and positions and targets for them.
#ifndef HR_TESTS_GO_NETWORKS_H
#define HR_TESTS_GO_NETWORKS_H

#include "go/training.h"
#include "support/compute.h"

// Unlike a new network, it has no zero weights, and outputs that depend on the position.
hr_go_network random_go_network(hr_go_shape shape, uint64_t seed);
float *go_values(const hr_go_network *network);

// After some legal moves and passes.
void random_go_board(hr_go_board *board, int size, hr_random *random);
// Borrowed. They have random symmetries, targets and weights.
hr_go_sample *random_go_samples(const hr_go_shape *shape, int count, uint64_t seed);
// An hr_go_sample_fn for an array of samples.
void draw_go_sample(void *samples, int index, hr_go_sample *sample);

// Borrowed, and with ownership.
hr_go_output *run_go_network(const hr_go_network *network, int size, const hr_go_input *inputs,
                             const uint8_t *symmetries, int count);

#endif
