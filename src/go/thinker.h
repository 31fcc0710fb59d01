// A network and a search, playing one game on the threads of a team. One thread uses it.
#ifndef HR_GO_THINKER_H
#define HR_GO_THINKER_H

#include "go/game.h"
#include "go/network.h"

typedef struct hr_go_thinker hr_go_thinker;

typedef struct {
    size_t memory; // for the tree and the cache of evaluations; 0 is the default
    uint64_t seed;
} hr_go_thinker_options;

// For a game that is played to win, and not to learn from.
hr_go_preferences hr_go_playing_preferences(const hr_go_shape *shape);

// The network and the team must outlive it.
bool hr_go_thinker_open(hr_go_thinker **out, const hr_go_network *network,
                        hr_go_thinker_options options, hr_team *team, hr_error *err);
// Accepts NULL.
void hr_go_thinker_close(hr_go_thinker *thinker);

// Keeps the tree if the board is its root, or follows from that by a move or two. Refuses a size
// that the network cannot play, and then changes nothing.
bool hr_go_thinker_set_board(hr_go_thinker *thinker, const hr_go_board *board, hr_error *err);

// Until the next call, the search leaves these moves out. Drops the tree if they change.
void hr_go_thinker_bar(hr_go_thinker *thinker, const hr_go_bars *bars);

typedef struct {
    hr_search_report root;
    hr_move_report moves[HR_GO_MAX_MOVES]; // the one to play first
    int64_t evaluations;                   // by the network, in this call
} hr_go_thought;

// Searches on until the root has `visits`, `seconds` have passed or the tree is full, but always
// evaluates the root. It overruns by one batch at most, and a call may be as short as that.
void hr_go_think(hr_go_thinker *thinker, int visits, double seconds, hr_go_thought *thought);
const hr_search *hr_go_thinker_search(const hr_go_thinker *thinker);
// The network alone on the board, averaged over the symmetries, with its ownership.
void hr_go_thinker_judge(hr_go_thinker *thinker, hr_go_output *output);

#endif
