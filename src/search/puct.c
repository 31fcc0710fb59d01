#include "base/random.h"
#include "search/search_state.h"

#include <math.h>

// Marsaglia and Tsang's method for shape + 1, brought down by a uniform's power. As a logarithm,
// since small shapes underflow.
static double draw_log_gamma(hr_random *random, double shape) {
    double d = shape + 2.0 / 3, c = 1 / sqrt(9 * d);
    for (;;) {
        double x = hr_random_normal(random), root = 1 + c * x, v = root * root * root;
        if (v > 0 && log(1 - hr_random_uniform(random)) < x * x / 2 + d * (1 - v + log(v)))
            return log(d * v) + log(1 - hr_random_uniform(random)) / shape;
    }
}

static bool has_noise(const hr_search_options *options) {
    return options->explore && options->noise_share > 0 && options->noise_concentration > 0;
}

void hr_puct_prepare(hr_search *search) {
    const hr_search_options *options = &search->options;
    if (!has_noise(options))
        return;
    double shape = fmin(options->noise_concentration, 1e9) / search->root_moves;
    double most = -INFINITY, sum = 0;
    // The same draws twice: to sum them, and to share them out.
    hr_random random = {options->seed};
    for (int i = 0; i < search->root_moves; i++) {
        double drawn = draw_log_gamma(&random, shape);
        sum = drawn > most ? sum * exp(most - drawn) + 1 : sum + exp(drawn - most);
        most = fmax(most, drawn);
    }
    random = (hr_random){options->seed};
    for (int move = 0; move < search->game.move_count; move++) {
        float *prior = &search->noisy[move];
        if (*prior > 0) {
            float noise = (float)(exp(draw_log_gamma(&random, shape) - most) / sum);
            *prior = (1 - options->noise_share) * *prior + options->noise_share * noise;
        }
    }
}

static int noisiest_unopened(const hr_search *search) {
    const hr_tree *tree = &search->tree;
    const uint16_t *moves = hr_tree_moves(tree, tree->root);
    int best = 0;
    for (int i = 1; i < tree->nodes[tree->root].unopened; i++)
        if (search->noisy[moves[i]] > search->noisy[moves[best]])
            best = i;
    return best;
}

hr_choice hr_puct_choose(const hr_search *search, uint32_t node) {
    const hr_search_options *options = &search->options;
    const hr_node *nodes = search->tree.nodes, *parent = &nodes[node];
    bool noisy = node == search->tree.root && has_noise(options);
    float visits = (float)parent->visits;
    float weight = (options->exploration + options->exploration_growth * logf(1 + visits / 500)) *
                   sqrtf(visits);
    hr_choice choice = hr_no_choice;
    float best = -INFINITY;
    for (uint32_t at = parent->child; at; at = nodes[at].sibling) {
        const hr_node *child = &nodes[at];
        if (hr_node_is_awaited(child) || hr_node_is_futile(parent, child))
            continue;
        float made = (float)child->visits, flying = (float)child->in_flight;
        float score = -hr_node_value(child);
        if (child->in_flight)
            score = (score * made - options->virtual_loss * flying) / (made + flying);
        score += weight * (noisy ? search->noisy[child->move] : child->prior) / (1 + made + flying);
        if (score >= best) {
            best = score;
            choice.child = at;
        }
    }
    if (!parent->unopened)
        return choice;
    int index = noisy ? noisiest_unopened(search) : parent->unopened - 1;
    float score = hr_node_value(parent);
    if (noisy) { // with no reduction, which would undo the noise
        score += weight * search->noisy[hr_tree_moves(&search->tree, node)[index]];
    } else {
        float opened = hr_clamp(1 - parent->unopened_prior, 0, 1);
        score += weight * parent->next_prior - options->first_play_reduction * sqrtf(opened);
    }
    return score > best ? (hr_choice){HR_NO_NODE, index} : choice;
}
