// Tree search for any game of two players who take turns. It computes no evaluation itself: the
// caller takes leaves and brings back their values, so it can batch the leaves of one tree or of
// many. Several threads may call select and finish on one search at once. Other calls need it to be
// idle.
#ifndef HR_SEARCH_SEARCH_H
#define HR_SEARCH_SEARCH_H

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

// Values are from -1 to 1, for the side to move.
typedef struct {
    const void *context;
    size_t state_size;
    int move_count; // moves are below this
    void (*copy)(void *to, const void *from);
    void (*play)(void *state, int move);
    // If the game is over, sets *value.
    bool (*is_over)(const void *context, const void *state, float *value);
    // Those worth searching, at least one. Returns their count.
    int (*moves)(const void *context, const void *state, uint16_t *moves);
    // May be NULL. A move that would end the game, or -1, and its value for the one who makes it.
    // The search then knows that value without a visit, whatever the policy thinks of the move.
    int (*ending)(const void *context, const void *state, float *value);
} hr_game;

typedef enum { HR_SEARCH_PUCT, HR_SEARCH_GUMBEL } hr_search_method;

typedef struct {
    hr_search_method method;
    // For PUCT the root's total, with its own evaluation and the visits that it kept. For Gumbel,
    // new ones below the root.
    int visits;
    uint64_t seed;
    bool explore; // adds Dirichlet noise at the root, or for Gumbel its own
    // A proven win of any size is then played only if it is also the best by value.
    bool plays_on;
    int patience; // unless 0, select is blocked after this many finished games, to let time be read

    float exploration, exploration_growth; // c = the first + the second * log(1 + visits / 500)
    float first_play_reduction;            // of an unvisited move's value below its parent's
    float virtual_loss;
    float noise_share, noise_concentration; // the second is the sum over the moves
    int considered;                         // Gumbel: the moves drawn at the root
    float visit_offset, value_scale;        // Gumbel: c_visit and c_scale
    // Gumbel: a node's values are scaled to fill 0 to 1, as if they spread at least this far.
    // Near 0 that is mctx's rule, and 2 is a fixed scale.
    float least_spread;
} hr_search_options;

hr_search_options hr_search_defaults(hr_search_method method, int visits);

typedef struct hr_search hr_search;

// The game must outlive it. Its tree takes at most `bytes`, and only as it grows.
bool hr_search_open(hr_search **out, const hr_game *game, size_t bytes, hr_error *err);
// Accepts NULL.
void hr_search_close(hr_search *search);
// Enough for a search of this many visits from an empty tree.
size_t hr_search_bytes(const hr_game *game, int visits);

// Copies the state, and drops the tree.
void hr_search_set_root(hr_search *search, const void *state);
// Plays the move at the root, and keeps the tree below it.
void hr_search_advance(hr_search *search, int move);
const void *hr_search_root(const hr_search *search);
// A root that is over by the game's rule is searched all the same. Gumbel drops a kept tree that
// leaves no room for its visits.
void hr_search_begin(hr_search *search, const hr_search_options *options);

// A position that awaits its evaluation. The caller gives it room for a state.
typedef struct {
    void *state;
    uint32_t node;
} hr_leaf;

typedef enum {
    HR_LEAF_READY,
    HR_LEAF_BLOCKED, // nothing can be selected until leaves in flight are finished
    HR_LEAF_SPENT,   // the visits are all made or in flight, or the tree is full
} hr_leaf_status;

// Visits that end in a finished game are counted on the way.
hr_leaf_status hr_search_select(hr_search *search, hr_leaf *leaf);
// `logits` has one for every move below move_count. The leaf's state must be as select left it.
// A NaN counts as a draw, or as the lowest logit.
void hr_search_finish(hr_search *search, const hr_leaf *leaf, const float *logits, float value);

typedef struct {
    int move, visits;
    float prior, value; // the first without noise, the second for the root's mover
    float target; // what the policy should learn: the share of visits, or Gumbel's improved policy
} hr_move_report;

typedef struct {
    int visits, move_count;
    float value;     // of the root, as searched
    float raw_value; // as evaluated
    bool full;       // the tree has reached its size
    bool solved;     // the value is exact, so more visits would change nothing
} hr_search_report;

// `moves` has room for move_count, and gets those of the root with the one to play first.
hr_search_report hr_search_results(const hr_search *search, hr_move_report *moves);
// The most visited line that starts with `move`. Returns its length.
int hr_search_line(const hr_search *search, int move, uint16_t *line, int most);
// For PUCT: a move drawn in proportion to visits to the power 1 / temperature.
int hr_search_draw(const hr_move_report *moves, int count, float temperature, uint64_t seed);

#endif
