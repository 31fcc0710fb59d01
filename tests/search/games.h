// Small games with known answers, and an evaluator that knows nothing of them.
#ifndef HR_TESTS_SEARCH_GAMES_H
#define HR_TESTS_SEARCH_GAMES_H

#include "base/memory.h"
#include "base/random.h"
#include "search/search_state.h"
#include "support/support.h"

#include <math.h>
#include <sched.h>

enum { MOVES = 9, LARGEST_BATCH = 8 };

// Of either game. `key` is a hash of the moves so far.
typedef struct {
    unsigned mover, other;
    uint64_t key;
} position;

static inline void copy_position(void *to, const void *from) {
    *(position *)to = *(const position *)from;
}

static inline void play_position(void *state, int move) {
    position *at = state;
    *at = (position){at->other, at->mover | 1U << move, hr_random_key(at->key, (uint64_t)move)};
}

static inline bool has_three(unsigned marks) {
    static const unsigned lines[] = {07, 070, 0700, 0111, 0222, 0444, 0421, 0124};
    for (size_t i = 0; i < HR_COUNT(lines); i++)
        if ((marks & lines[i]) == lines[i])
            return true;
    return false;
}

static inline bool noughts_are_over(const void *context, const void *state, float *value) {
    (void)context;
    const position *at = state;
    *value = has_three(at->other) ? -1 : 0;
    return *value < 0 || (at->mover | at->other) == 0777;
}

static inline int free_squares(const void *context, const void *state, uint16_t *moves) {
    (void)context;
    const position *at = state;
    int count = 0;
    for (int move = 0; move < MOVES; move++)
        if (!((at->mover | at->other) >> move & 1))
            moves[count++] = (uint16_t)move;
    return count;
}

static inline bool is_never_over(const void *context, const void *state, float *value) {
    (void)context, (void)state;
    *value = 0;
    return false;
}

static inline int all_squares(const void *context, const void *state, uint16_t *moves) {
    (void)state;
    return free_squares(context, &(position){0}, moves);
}

static const hr_game noughts = {.state_size = sizeof(position),
                                .move_count = MOVES,
                                .copy = copy_position,
                                .play = play_position,
                                .is_over = noughts_are_over,
                                .moves = free_squares};

static const hr_game endless = {.state_size = sizeof(position),
                                .move_count = MOVES,
                                .copy = copy_position,
                                .play = play_position,
                                .is_over = is_never_over,
                                .moves = all_squares};

typedef float evaluator(const position *at, float *logits);

static inline float guess(const position *at, float *logits) {
    hr_random random = {at->key};
    for (int move = 0; move < MOVES; move++)
        logits[move] = (float)(2 * hr_random_uniform(&random));
    return (float)(hr_random_uniform(&random) - 0.5);
}

// Any number of threads may run this on one search. Returns the evaluations that it made.
static inline int run_search(hr_search *search, evaluator *evaluate, int batch) {
    position states[LARGEST_BATCH];
    hr_leaf leaves[LARGEST_BATCH];
    int evaluations = 0;
    for (hr_leaf_status status = HR_LEAF_READY; status != HR_LEAF_SPENT;) {
        int count = 0;
        for (; count < batch; count++) {
            leaves[count].state = &states[count];
            status = hr_search_select(search, &leaves[count]);
            if (status != HR_LEAF_READY)
                break;
        }
        if (!count && status == HR_LEAF_BLOCKED)
            sched_yield();
        evaluations += count;
        while (count--) {
            float logits[MOVES], value = evaluate(&states[count], logits);
            hr_search_finish(search, &leaves[count], logits, value);
        }
    }
    return evaluations;
}

static inline hr_search *open_search(const hr_game *game, int visits, position root) {
    hr_search *search;
    assert_ok(hr_search_open(&search, game, hr_search_bytes(game, visits), &test_error));
    hr_search_set_root(search, &root);
    return search;
}

// Returns the size of the subtree.
static inline uint32_t check_node(const hr_tree *tree, uint32_t index) {
    const hr_node *node = &tree->nodes[index];
    require(index <= tree->capacity && node->in_flight == 0);
    require(fabs(node->sum) <= node->visits && node->low <= node->high);
    uint32_t size = 1;
    int visits = node->expanded;
    double priors = node->unopened_prior;
    for (uint32_t at = node->child; at; at = tree->nodes[at].sibling) {
        require(tree->nodes[at].parent == index);
        size += check_node(tree, at);
        visits += tree->nodes[at].visits;
        priors += tree->nodes[at].prior;
    }
    require(hr_node_is_solved(node) ? node->visits >= visits : node->visits == visits);
    assert_near(priors, node->expanded, 1e-5);
    assert_int_equal(node->size, size);
    return size;
}

static inline void check_tree(const hr_search *search) {
    require(check_node(&search->tree, search->tree.root) <= search->tree.capacity);
}

#endif
