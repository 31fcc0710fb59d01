// One game between two players, judged by the rules of go/board.h.
#ifndef HR_TASK_GO_MATCH_GAME_H
#define HR_TASK_GO_MATCH_GAME_H

#include "task/go/match/player.h"

typedef struct {
    int opening_moves;
    uint64_t opening_seed, seed;
} hr_go_game_plan;

// `players` are Black and White. The record has the size and the komi, and gets the rest.
bool hr_go_match_game(hr_go_player *const players[2], hr_go_game_plan plan, hr_go_record *record,
                      hr_error *err);

#endif
