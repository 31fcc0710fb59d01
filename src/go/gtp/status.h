// Which stones are dead, and what follows for the score and for passing.
#ifndef HR_GO_GTP_STATUS_H
#define HR_GO_GTP_STATUS_H

#include "go/board.h"

typedef enum { HR_GO_NO_STONE, HR_GO_ALIVE, HR_GO_DEAD, HR_GO_SEKI } hr_go_fate;

typedef struct {
    float ownership[HR_GO_MAX_POINTS]; // from White's -1 to Black's 1
    uint8_t fates[HR_GO_MAX_POINTS];
    float lead;   // Black's, by area and after komi, without the dead stones
    bool settled; // no point is left to play for
} hr_go_status;

// `belief` is a network's ownership for Black, or zeros. As far as it is unsure, playouts decide,
// and what is settled beyond doubt overrules both. The moves that led to the stones do not matter.
void hr_go_status_of(const hr_go_board *board, const float *belief, hr_go_status *status);

// The stones that are joined to the one at `start`. Returns their count.
int hr_go_list_chain(const hr_go_board *board, int start, uint16_t *members);
// The mean ownership after quick games that a hash of the stones seeds.
void hr_go_play_out(const hr_go_board *board, float *ownership);
// Whether a stone on the empty point would capture nothing, and be in atari with at least
// `stones` stones.
bool hr_go_is_self_atari(const hr_go_board *board, int point, hr_go_color color, int stones);

typedef enum {
    HR_GO_PASS_SAFELY, // two passes are counted with every stone alive
    HR_GO_PASS_EARLY,  // dead stones are removed by agreement
    HR_GO_PASS_LAST,   // only once the opponent has no dead stones
} hr_go_manner;

// Whether the side to move passes, given whether the search would, and its value.
bool hr_go_should_pass(const hr_go_board *board, const hr_go_status *status, hr_go_manner manner,
                       bool search_passes, float value);

#endif
