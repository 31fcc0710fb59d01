#include "search/tree.h"

#include <math.h>

// No prior is 0, so each has a logarithm.
static const float largest_logit = 1e4F, widest_gap = 60;

size_t hr_tree_slot_bytes(int move_count) {
    return sizeof(hr_node) + (size_t)move_count * (sizeof(float) + sizeof(uint16_t));
}

void hr_tree_lay_out(hr_tree *tree, hr_arena *arena, int move_count, uint32_t capacity) {
    size_t slots = (size_t)capacity + 1;
    *tree = (hr_tree){.width = (size_t)move_count, .capacity = capacity};
    tree->nodes = hr_arena_take(arena, slots, sizeof *tree->nodes);
    tree->priors = hr_arena_take(arena, slots * tree->width, sizeof *tree->priors);
    tree->moves = hr_arena_take(arena, slots * tree->width, sizeof *tree->moves);
}

static void drop(hr_tree *tree, uint32_t node) {
    tree->nodes[node].sibling = tree->dropped;
    tree->dropped = node;
}

static void drop_children(hr_tree *tree, uint32_t node, uint32_t spared) {
    for (uint32_t child = tree->nodes[node].child, next; child; child = next) {
        next = tree->nodes[child].sibling;
        if (child != spared)
            drop(tree, child);
    }
    tree->nodes[node].child = HR_NO_NODE;
}

static uint32_t take_slot(hr_tree *tree) {
    uint32_t node = tree->dropped;
    if (node) {
        tree->dropped = tree->nodes[node].sibling;
        drop_children(tree, node, HR_NO_NODE);
    } else {
        node = ++tree->touched;
    }
    tree->nodes[node] = (hr_node){.low = -1, .high = 1, .size = 1};
    return node;
}

void hr_tree_clear(hr_tree *tree) {
    tree->touched = 0;
    tree->dropped = HR_NO_NODE;
    tree->root = take_slot(tree);
}

uint32_t hr_tree_find(const hr_tree *tree, uint32_t node, int move) {
    uint32_t child = tree->nodes[node].child;
    while (child && tree->nodes[child].move != move)
        child = tree->nodes[child].sibling;
    return child;
}

void hr_tree_advance(hr_tree *tree, int move) {
    const hr_node *root = &tree->nodes[tree->root];
    uint32_t kept = hr_tree_find(tree, tree->root, move);
    if (!kept || !tree->nodes[kept].expanded || root->in_flight) {
        hr_tree_clear(tree);
        return;
    }
    drop_children(tree, tree->root, kept);
    drop(tree, tree->root);
    tree->root = kept;
    tree->nodes[kept].parent = tree->nodes[kept].sibling = HR_NO_NODE;
}

static void swap_moves(hr_tree *tree, uint32_t node, int a, int b) {
    float *priors = hr_tree_priors(tree, node), prior = priors[a];
    uint16_t *moves = hr_tree_moves(tree, node), move = moves[a];
    priors[a] = priors[b];
    moves[a] = moves[b];
    priors[b] = prior;
    moves[b] = move;
}

// Returns the sum of the priors.
static float put_likeliest_last(hr_tree *tree, uint32_t node, int count) {
    const float *priors = hr_tree_priors(tree, node);
    float sum = 0, most = 0;
    int likeliest = 0;
    for (int i = 0; i < count; i++) {
        sum += priors[i];
        if (priors[i] > most) {
            most = priors[i];
            likeliest = i;
        }
    }
    if (count)
        swap_moves(tree, node, likeliest, count - 1);
    return sum;
}

float hr_tree_set_priors(hr_tree *tree, uint32_t node, int count, const float *logits) {
    const uint16_t *moves = hr_tree_moves(tree, node);
    float *priors = hr_tree_priors(tree, node), most = -largest_logit, sum = 0;
    for (int i = 0; i < count; i++) {
        float logit = logits[moves[i]];
        priors[i] = isnan(logit) ? -largest_logit : hr_clamp(logit, -largest_logit, largest_logit);
        most = priors[i] > most ? priors[i] : most;
    }
    for (int i = 0; i < count; i++)
        sum += priors[i] = expf(hr_clamp(priors[i] - most, -widest_gap, 0));
    float scale = 1 / sum;
    for (int i = 0; i < count; i++)
        priors[i] *= scale;
    return put_likeliest_last(tree, node, count);
}

uint32_t hr_tree_open(hr_tree *tree, uint32_t node, int index) {
    uint32_t made = take_slot(tree);
    hr_node *parent = &tree->nodes[node], *child = &tree->nodes[made];
    const float *priors = hr_tree_priors(tree, node);
    child->move = hr_tree_moves(tree, node)[index];
    child->prior = priors[index];
    child->parent = node;
    child->sibling = parent->child;
    parent->child = made;
    swap_moves(tree, node, index, --parent->unopened);
    parent->unopened_prior = put_likeliest_last(tree, node, parent->unopened);
    parent->next_prior = parent->unopened ? priors[parent->unopened - 1] : 0;
    for (; node; node = tree->nodes[node].parent)
        tree->nodes[node].size++;
    return made;
}

void hr_tree_solve(hr_tree *tree, uint32_t node, float value) {
    hr_node *nodes = tree->nodes;
    nodes[node].low = nodes[node].high = value;
    for (node = nodes[node].parent; node; node = nodes[node].parent) {
        float low = -1, high = nodes[node].unopened ? 1 : -1;
        for (uint32_t child = nodes[node].child; child; child = nodes[child].sibling) {
            low = hr_clamp(-nodes[child].high, low, 1);
            high = hr_clamp(-nodes[child].low, high, 1);
        }
        if (low == nodes[node].low && high == nodes[node].high)
            return;
        nodes[node].low = low;
        nodes[node].high = high;
    }
}

void hr_tree_begin_visit(hr_tree *tree, uint32_t node) {
    for (; node; node = tree->nodes[node].parent)
        tree->nodes[node].in_flight++;
}

void hr_tree_back_up(hr_tree *tree, uint32_t node, float value) {
    for (; node; node = tree->nodes[node].parent) {
        hr_node *at = &tree->nodes[node];
        value = hr_clamp(value, at->low, at->high);
        at->sum += value;
        at->visits++;
        at->in_flight--;
        value = -value;
    }
}
