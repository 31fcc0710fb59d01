// Go as the search sees it. Its states are boards.
#ifndef HR_GO_GAME_H
#define HR_GO_GAME_H

#include "go/board.h"
#include "search/search.h"

// By colour: for how many turns each move is left out. A position with no other move has a pass.
typedef struct {
    int turns[HR_GO_WHITE + 1][HR_GO_MAX_MOVES];
    int from; // the move count that the turns start at
} hr_go_bars;

typedef struct {
    const hr_go_bars *bars; // may be NULL
    float lead_share; // of a position's value that goes by the lead and not by the win; below 1
    bool spare_eyes; // never fills an own eye, which ends the games of a network that knows nothing
} hr_go_preferences;

// The preferences must outlive the game. Two passes end it, with hr_go_score.
hr_game hr_go_game(int size, const hr_go_preferences *preferences);
// The search's value for a network's output or a game's result.
float hr_go_utility(const hr_go_preferences *preferences, int size, float value, float lead);

#endif
