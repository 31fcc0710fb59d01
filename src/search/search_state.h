// What the files of the search share.
#ifndef HR_SEARCH_SEARCH_STATE_H
#define HR_SEARCH_SEARCH_STATE_H

#include "search/search.h"
#include "search/tree.h"

#include <stdatomic.h>

struct hr_search {
    hr_game game;
    hr_search_options options;
    hr_arena arena;
    void *state;

    // One lock guards the rest. Moves are played and priors computed outside it.
    _Alignas(64) atomic_bool locked;
    hr_tree tree;
    // By the root's moves. The first is PUCT's prior with its noise, or Gumbel's logit with its
    // own.
    float *noisy;
    int *new_visits;       // begun since hr_search_begin
    int begun, root_moves; // the sum of those, and how many moves the root has
};

// Where a descent goes on: to a child, or else to the unopened move at an index. Where every way
// leads to a leaf in flight, it has neither.
typedef struct {
    uint32_t child;
    int index;
} hr_choice;

static const hr_choice hr_no_choice = {HR_NO_NODE, -1};

static inline bool hr_node_is_awaited(const hr_node *node) {
    return node->in_flight > 0 && !hr_node_has_value(node);
}

// Whether the child cannot beat what its parent is sure of, as no solved child can. Its visits
// would teach nothing, and starve the moves that might. The root's visits are its result, though.
static inline bool hr_node_is_futile(const hr_node *parent, const hr_node *child) {
    return parent->parent && -child->low <= parent->low;
}

// Each `prepare` finds in `noisy` the priors of the root's moves, and 0 for other moves.
void hr_puct_prepare(hr_search *search);
hr_choice hr_puct_choose(const hr_search *search, uint32_t node);

void hr_gumbel_prepare(hr_search *search);
hr_choice hr_gumbel_choose(const hr_search *search, uint32_t node);
// Takes the root's children in their order and then its unopened moves. Sets their targets, and the
// values of those that have none. Returns the index of the one to play.
int hr_gumbel_conclude(const hr_search *search, hr_move_report *moves, int count);

#endif
