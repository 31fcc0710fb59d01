// The search's tree: slots of one size, each a node and the moves that it has not yet opened.
// Nothing here locks.
#ifndef HR_SEARCH_TREE_H
#define HR_SEARCH_TREE_H

#include "base/memory.h"

enum { HR_NO_NODE = 0 };

// One cache line. Values are for the side to move at the node.
typedef struct {
    double sum;
    int visits, in_flight;
    float prior, raw_value;
    float low, high; // what is proven of the value
    // The likeliest unopened move stands last, so a descent reads only these two of them all.
    float next_prior, unopened_prior;
    uint32_t parent, child, sibling;
    uint32_t size; // of the subtree, in slots
    uint16_t move, unopened;
    bool expanded;
} hr_node;

typedef struct {
    hr_node *nodes; // from 1
    float *priors;
    uint16_t *moves;
    size_t width;
    uint32_t capacity, touched, root;
    uint32_t dropped; // a list of whole subtrees, taken apart as their slots are needed
} hr_tree;

static inline float hr_clamp(float value, float low, float high) {
    return value < low ? low : value > high ? high : value;
}

static inline bool hr_node_is_solved(const hr_node *node) {
    return node->low >= node->high;
}

static inline bool hr_node_has_value(const hr_node *node) {
    return node->visits > 0 || hr_node_is_solved(node);
}

static inline float hr_node_value(const hr_node *node) {
    float mean = node->visits ? (float)node->sum / (float)node->visits : 0;
    return hr_clamp(mean, node->low, node->high);
}

static inline float *hr_tree_priors(const hr_tree *tree, uint32_t node) {
    return tree->priors + node * tree->width;
}

static inline uint16_t *hr_tree_moves(const hr_tree *tree, uint32_t node) {
    return tree->moves + node * tree->width;
}

static inline uint32_t hr_tree_room(const hr_tree *tree) {
    return tree->capacity - tree->nodes[tree->root].size;
}

size_t hr_tree_slot_bytes(int move_count);
void hr_tree_lay_out(hr_tree *tree, hr_arena *arena, int move_count, uint32_t capacity);
// Leaves a root that has no visits.
void hr_tree_clear(hr_tree *tree);
void hr_tree_advance(hr_tree *tree, int move);
// The child that the move leads to, or HR_NO_NODE.
uint32_t hr_tree_find(const hr_tree *tree, uint32_t node, int move);

// Gives the node's `count` moves their priors. It touches only the node's moves and priors, so it
// needs no lock, and returns the sum of the priors.
float hr_tree_set_priors(hr_tree *tree, uint32_t node, int count, const float *logits);
// Makes a child of an unopened move. The tree must have room.
uint32_t hr_tree_open(hr_tree *tree, uint32_t node, int index);
// Gives the node an exact value, and its ancestors the bounds that follow.
void hr_tree_solve(hr_tree *tree, uint32_t node, float value);
// Each goes from the node to the root. The second ends the visit that the first began.
void hr_tree_begin_visit(hr_tree *tree, uint32_t node);
void hr_tree_back_up(hr_tree *tree, uint32_t node, float value);

#endif
