// What self-play and matches share about the course of a game.
#ifndef HR_TASK_GO_REFEREE_H
#define HR_TASK_GO_REFEREE_H

#include "go/game.h"

// A game that lasts so long is left unfinished, as its stones say nothing of the winner.
static inline int hr_go_most_turns(int size) {
    return 3 * size * size + 20;
}

// Whether the game has ended by two passes or, if `when_settled`, as no point can change hands any
// more. Then it sets the owners and Black's lead.
bool hr_go_is_finished(const hr_go_board *board, bool when_settled, int8_t *owners, float *lead);

// For the mover: the searched moves' values, weighted as the policy should be. The root's own mean
// is too low, as it counts the moves that were only tried.
float hr_go_searched_value(const hr_move_report *moves, int count);
// By the priors of a search without visits, and a pass only if there is no other move. It reorders
// the moves.
int hr_go_draw_opening(const hr_go_board *board, hr_move_report *moves, int count,
                       float temperature, uint64_t seed);

// Counts the searches in a row that saw one colour winning by `threshold`, from a third of the way
// through the board. Returns the colour that has lost once there are enough, and else HR_GO_EMPTY.
hr_go_color hr_go_track_loser(int *streak, const hr_go_board *board, float value_for_black,
                              float threshold);

#endif
