// One side of a match: a network with a search, or a GTP program.
#ifndef HR_TASK_GO_MATCH_PLAYER_H
#define HR_TASK_GO_MATCH_PLAYER_H

#include "go/record.h"
#include "go/thinker.h"
#include "task/go/match/engine.h"

#include <wordexp.h>

// What all games share.
typedef struct {
    const char *name; // a NET, or gtp:COMMAND
    int visits;
    double timeout;
    bool is_program;
    wordexp_t words;
    hr_go_network network;
} hr_go_entrant;

// Fills in all but the first three members. Free it even after a failure.
bool hr_go_entrant_open(hr_go_entrant *entrant, hr_error *err);
void hr_go_entrant_free(hr_go_entrant *entrant);

// Plays one game after another, on one thread. Start from the first member.
typedef struct {
    const hr_go_entrant *entrant;
    hr_gtp_program *engine;
    bool can_clean_up;
    hr_pool *pool;
    hr_go_thinker *thinker;
} hr_go_player;

enum { HR_GO_RESIGN = -2 };

bool hr_go_player_begin(hr_go_player *player, int size, float komi, uint64_t seed, hr_error *err);
void hr_go_player_close(hr_go_player *player);
// Of a move that it did not choose itself.
bool hr_go_player_tell(hr_go_player *player, const hr_go_board *before, int move, hr_error *err);
// *move may be HR_GO_RESIGN, illegal, or HR_GO_NO_MOVE for nonsense. With `clean_up`, a program is
// asked not to pass while it sees dead stones.
bool hr_go_player_choose(hr_go_player *player, const hr_go_board *board, bool clean_up, int *move,
                         hr_error *err);
// Sets *sees if it holds some stones to be dead and would capture them when asked to clean up.
bool hr_go_player_sees_dead_stones(hr_go_player *player, bool *sees, hr_error *err);

#endif
