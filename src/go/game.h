// Go as the search sees it. Its states are boards.
#ifndef HR_GO_GAME_H
#define HR_GO_GAME_H

#include "go/board.h"
#include "search/search.h"

typedef struct {
    float lead_share; // of a position's value that goes by the lead and not by the win; below 1
    bool spare_eyes; // never fills an own eye, which ends the games of a network that knows nothing
} hr_go_preferences;

// The preferences must outlive the game. Two passes end it, with hr_go_score.
hr_game hr_go_game(int size, const hr_go_preferences *preferences);
// The search's value for a network's output or a game's result.
float hr_go_utility(const hr_go_preferences *preferences, int size, float value, float lead);

#endif
