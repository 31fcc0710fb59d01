// Positions as the window holds them: a network's input and its targets, sized to the board.
#ifndef HR_TASK_GO_SAMPLES_H
#define HR_TASK_GO_SAMPLES_H

#include "go/training.h"
#include "task/go/episode.h"

// The value target is the game's outcome, of which `share` is replaced by a mean of the searches'
// values from that position on. Their weights fall off over about `horizon` turns, and what is left
// goes to the outcome. An unfinished game has only that mean.
typedef struct {
    double share, horizon;
} hr_go_value_mix;

size_t hr_go_sample_size(int board_size);
// Replays the game once. Refuses a game of another size, or one that breaks the rules.
bool hr_go_samples_append(hr_buf *samples, const hr_go_episode *episode, const hr_go_shape *shape,
                          hr_go_value_mix mix, hr_error *err);
// Sets all but the symmetry.
void hr_go_sample_expand(hr_go_sample *sample, const void *packed, int board_size);

#endif
