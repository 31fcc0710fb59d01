// One game of self-play: how each move is searched, when it ends, and what it teaches.
#ifndef HR_TASK_GO_DUEL_H
#define HR_TASK_GO_DUEL_H

#include "base/random.h"
#include "task/go/go.h"

typedef enum { HR_GO_OPENING, HR_GO_FULL, HR_GO_QUICK, HR_GO_FINISHING } hr_go_effort;

// Start from {0}, and free the episode.
typedef struct {
    const hr_go_settings *settings;
    hr_go_shape shape;
    hr_go_episode episode;
    hr_random random;
    int opening_turns, streak;
    hr_go_effort effort;  // of the search in progress
    bool audited;         // played to two passes at full strength, whoever resigns
    hr_go_color resigned; // the first that did, or would have in an audited game
    hr_go_color loser;    // while the game is being finished quickly
} hr_go_duel;

bool hr_go_duel_open(hr_go_duel *duel, const hr_go_settings *settings, const hr_go_shape *shape,
                     hr_error *err);
// Begins the first search.
void hr_go_duel_start(hr_go_duel *duel, hr_search *search, uint64_t seed);
// Plays the move of a search that has ended. Begins the next search, or returns false at the end.
bool hr_go_duel_move(hr_go_duel *duel, hr_search *search, hr_move_report *moves, int count);

#endif
