// "Policy improvement by planning with Gumbel" (Danihelka, Guez, Schrittwieser and Silver, 2022).
#include "base/random.h"
#include "search/search_state.h"

#include <math.h>

// A node's completed values, and the paper's sigma. It is shifted to end at 0, for exp's sake.
typedef struct {
    float mixed; // stands in for the value of a move that has none
    float most, scale;
    int begun; // visits below the node
} completion;

static completion complete(const hr_search *search, uint32_t node) {
    const hr_search_options *options = &search->options;
    const hr_node *nodes = search->tree.nodes, *parent = &nodes[node];
    float weighted = 0, priors = 0, least = 1, most = -1, visits = 0;
    int most_visits = 0, begun = 0;
    bool lacks_values = parent->unopened > 0;
    for (uint32_t at = parent->child; at; at = nodes[at].sibling) {
        const hr_node *child = &nodes[at];
        if (hr_node_is_futile(parent, child))
            continue;
        begun += child->visits + child->in_flight;
        if (!hr_node_has_value(child)) {
            lacks_values = true;
            continue;
        }
        float value = -hr_node_value(child);
        least = value < least ? value : least;
        most = value > most ? value : most;
        if (child->visits) {
            weighted += child->prior * value;
            priors += child->prior;
            visits += (float)child->visits;
            most_visits = hr_max(most_visits, child->visits);
        }
    }
    float mixed = parent->raw_value;
    if (most_visits)
        mixed = (mixed + visits * weighted / priors) / (1 + visits);
    if (lacks_values) {
        least = mixed < least ? mixed : least;
        most = mixed > most ? mixed : most;
    }
    float spread = hr_clamp(most - least, hr_clamp(options->least_spread, 1e-8F, 2), 2);
    float scale = (options->visit_offset + (float)most_visits) * options->value_scale / spread;
    return (completion){mixed, most, scale, begun};
}

// Of a child, or of an unopened move for NULL.
static float sigma(const completion *values, const hr_node *child) {
    float value = child && hr_node_has_value(child) ? -hr_node_value(child) : values->mixed;
    return values->scale * (value - values->most);
}

void hr_gumbel_prepare(hr_search *search) {
    hr_random random = {search->options.seed};
    for (int move = 0; move < search->game.move_count; move++) {
        float odds = search->noisy[move];
        if (odds == 0)
            continue;
        if (search->options.explore)
            odds /= (float)(0x1p-54 - log(1 - hr_random_uniform(&random)));
        search->noisy[move] = logf(odds);
    }
}

// Sequential halving, as the count of new visits that the next move to visit must have. The moves
// that were left behind have fewer.
static int visits_due(const hr_search *search, bool *starts_phase) {
    int left = hr_min(search->options.considered, search->root_moves), index = search->begun;
    *starts_phase = false;
    if (left <= 1)
        return index;
    int phases = 32 - __builtin_clz((unsigned)left - 1);
    for (int due = 0;; left = hr_max(2, left / 2)) {
        int rounds = hr_max(1, search->options.visits / (phases * left));
        if (index < rounds * left) {
            *starts_phase = index == 0;
            return due + index / left;
        }
        index -= rounds * left;
        due += rounds;
    }
}

static hr_choice choose_at_root(const hr_search *search) {
    const hr_tree *tree = &search->tree;
    const hr_node *nodes = tree->nodes, *root = &nodes[tree->root];
    bool starts_phase;
    int due = visits_due(search, &starts_phase);
    if (starts_phase && root->in_flight) // the halving needs their values
        return hr_no_choice;
    completion values = complete(search, tree->root);
    hr_choice choice = hr_no_choice;
    float best = -INFINITY;
    for (uint32_t at = root->child; at; at = nodes[at].sibling) {
        float score = search->noisy[nodes[at].move] + sigma(&values, &nodes[at]);
        if (search->new_visits[nodes[at].move] == due && score >= best) {
            best = score;
            choice.child = at;
        }
    }
    const uint16_t *moves = hr_tree_moves(tree, tree->root);
    float unopened_sigma = sigma(&values, NULL);
    for (int i = 0; due == 0 && i < root->unopened; i++) {
        float score = search->noisy[moves[i]] + unopened_sigma;
        if (score > best) {
            best = score;
            choice = (hr_choice){HR_NO_NODE, i};
        }
    }
    return choice.child && hr_node_is_awaited(&nodes[choice.child]) ? hr_no_choice : choice;
}

// The improved policy is a move's prior times exp(sigma), over this.
static float sum_improved(const hr_search *search, uint32_t node, const completion *values) {
    const hr_node *nodes = search->tree.nodes, *parent = &nodes[node];
    float sum = parent->unopened ? parent->unopened_prior * expf(sigma(values, NULL)) : 0;
    for (uint32_t at = parent->child; at; at = nodes[at].sibling)
        if (!hr_node_is_futile(parent, &nodes[at]))
            sum += nodes[at].prior * expf(sigma(values, &nodes[at]));
    return sum;
}

// Below the root, the move whose share of the visits lags most behind the improved policy.
hr_choice hr_gumbel_choose(const hr_search *search, uint32_t node) {
    if (node == search->tree.root)
        return choose_at_root(search);
    const hr_node *nodes = search->tree.nodes, *parent = &nodes[node];
    hr_choice unopened = {HR_NO_NODE, parent->unopened - 1}, choice = hr_no_choice;
    if (!parent->child)
        return unopened;
    completion values = complete(search, node);
    float sum = sum_improved(search, node, &values), best = -INFINITY;
    float visit_share = 1 / (float)(1 + values.begun);
    for (uint32_t at = parent->child; at; at = nodes[at].sibling) {
        const hr_node *child = &nodes[at];
        if (hr_node_is_awaited(child) || hr_node_is_futile(parent, child))
            continue;
        float score = child->prior * expf(sigma(&values, child)) / sum -
                      (float)(child->visits + child->in_flight) * visit_share;
        if (score >= best) {
            best = score;
            choice.child = at;
        }
    }
    if (parent->unopened && parent->next_prior * expf(sigma(&values, NULL)) / sum > best)
        return unopened;
    return choice;
}

int hr_gumbel_conclude(const hr_search *search, hr_move_report *moves, int count) {
    const hr_tree *tree = &search->tree;
    completion values = complete(search, tree->root);
    float sum = sum_improved(search, tree->root, &values), best = -INFINITY;
    int chosen = 0, most_visits = 0;
    uint32_t at = tree->nodes[tree->root].child;
    for (int i = 0; i < count; i++) {
        const hr_node *child = at ? &tree->nodes[at] : NULL;
        float gain = sigma(&values, child), score = search->noisy[moves[i].move] + gain;
        moves[i].target = moves[i].prior * expf(gain) / sum;
        if (!child || !hr_node_has_value(child))
            moves[i].value = values.mixed;
        int visits = search->new_visits[moves[i].move];
        if (visits > most_visits || (visits == most_visits && score > best)) {
            most_visits = visits;
            best = score;
            chosen = i;
        }
        at = child ? child->sibling : HR_NO_NODE;
    }
    return chosen;
}
