// Against a plain rendering of the paper, in doubles and with every move of every node spelled out.
#include "search/games.h"

enum { MOST_VISITS = 100 };

typedef struct plain_node {
    position at;
    double logits[MOVES], raw, sums[MOVES];
    int visits[MOVES];
    struct plain_node *children[MOVES];
} plain_node;

typedef struct {
    hr_search_options options;
    plain_node nodes[2 * MOST_VISITS + 1];
    int count;
} plain_tree;

static plain_node *add_node(plain_tree *tree, position at) {
    plain_node *node = &tree->nodes[tree->count++];
    float logits[MOVES];
    *node = (plain_node){.at = at, .raw = guess(&at, logits)};
    for (int a = 0; a < MOVES; a++)
        node->logits[a] = logits[a];
    return node;
}

static void softmax(const double *logits, double *out) {
    double sum = 0;
    for (int a = 0; a < MOVES; a++)
        sum += exp(logits[a]);
    for (int a = 0; a < MOVES; a++)
        out[a] = exp(logits[a]) / sum;
}

// Logits plus sigma of the completed values. Returns the node's visits.
static double improve(const plain_tree *tree, const plain_node *node, double *improved) {
    double prior[MOVES], q[MOVES], total = 0, most = 0, seen = 0, weighted = 0;
    softmax(node->logits, prior);
    for (int a = 0; a < MOVES; a++) {
        total += node->visits[a];
        most = fmax(most, node->visits[a]);
        seen += node->visits[a] ? prior[a] : 0;
        weighted += node->visits[a] ? prior[a] * node->sums[a] / node->visits[a] : 0;
    }
    double mixed = (node->raw + (seen > 0 ? total / seen * weighted : 0)) / (1 + total);
    double low = INFINITY, high = -INFINITY;
    for (int a = 0; a < MOVES; a++) {
        q[a] = node->visits[a] ? node->sums[a] / node->visits[a] : mixed;
        low = fmin(low, q[a]);
        high = fmax(high, q[a]);
    }
    const hr_search_options *options = &tree->options;
    for (int a = 0; a < MOVES; a++) {
        double unit = options->least_spread == 2
                          ? (q[a] + 1) / 2
                          : (q[a] - low) / fmax(high - low, fmax(options->least_spread, 1e-8));
        improved[a] =
            node->logits[a] + (options->visit_offset + most) * options->value_scale * unit;
    }
    return total;
}

// Through move `a`. Returns the value for the node's mover.
static double simulate(plain_tree *tree, plain_node *node, int a) {
    plain_node *child = node->children[a];
    double value;
    if (child) {
        double policy[MOVES], improved[MOVES], total = improve(tree, child, improved);
        softmax(improved, policy);
        int best = 0;
        for (int b = 0; b < MOVES; b++) {
            policy[b] -= child->visits[b] / (1 + total);
            best = policy[b] > policy[best] ? b : best;
        }
        value = -simulate(tree, child, best);
    } else {
        position next = node->at;
        play_position(&next, a);
        node->children[a] = add_node(tree, next);
        value = -node->children[a]->raw;
    }
    node->visits[a]++;
    node->sums[a] += value;
    return value;
}

static int best_among(const plain_tree *tree, const plain_node *root, const double *noise,
                      unsigned set) {
    double improved[MOVES];
    improve(tree, root, improved);
    int best = __builtin_ctz(set);
    for (int a = 0; a < MOVES; a++)
        if (set >> a & 1 && noise[a] + improved[a] > noise[best] + improved[best])
            best = a;
    return best;
}

// Each round visits the best of those that the last round visited. Returns the move to play.
static int halve(plain_tree *tree, plain_node *root, const double *noise) {
    int budget = tree->options.visits, left = hr_min(tree->options.considered, MOVES), used = 0;
    int phases = (int)ceil(log2(left));
    unsigned alive = (1U << MOVES) - 1;
    for (; used < budget; left = hr_max(2, left / 2))
        for (int round = hr_max(1, budget / (phases * left)); round && used < budget; round--) {
            unsigned visited = 0;
            for (int i = 0; i < left && used < budget; i++, used++) {
                int a = best_among(tree, root, noise, alive & ~visited);
                simulate(tree, root, a);
                visited |= 1U << a;
            }
            alive = visited;
        }
    return best_among(tree, root, noise, alive);
}

static void agrees_with_the_plain_rendering(void **state) {
    (void)state;
    static plain_tree tree;
    const float spreads[] = {0, 0.1F, 2};
    hr_random random = {3};
    for (int i = 0; i < 150; i++) {
        position start = {.key = hr_random_next(&random)};
        hr_search *search = open_search(&endless, 2 * MOST_VISITS, start);
        tree.count = 0;
        plain_node *root = add_node(&tree, start);
        for (int turn = 0; turn < 2; turn++) { // the second with a kept tree
            int visits = (int)hr_random_between(&random, 1, MOST_VISITS);
            tree.options = hr_search_defaults(HR_SEARCH_GUMBEL, visits);
            tree.options.considered = (int)hr_random_between(&random, 2, 12);
            tree.options.least_spread = spreads[i % 3];
            tree.options.value_scale = i % 3 == 2 ? 1 : 0.1F;
            tree.options.explore = true;
            tree.options.seed = hr_random_next(&random);
            hr_search_begin(search, &tree.options);
            run_search(search, guess, 1);
            hr_move_report moves[MOVES];
            hr_search_results(search, moves);

            double noise[MOVES], improved[MOVES], target[MOVES];
            for (int a = 0; a < MOVES; a++)
                noise[a] = search->noisy[a] - root->logits[a];
            assert_int_equal(moves[0].move, halve(&tree, root, noise));
            improve(&tree, root, improved);
            softmax(improved, target);
            for (int j = 0; j < MOVES; j++) {
                assert_int_equal(moves[j].visits, root->visits[moves[j].move]);
                assert_near(moves[j].target, target[moves[j].move], 1e-4);
            }
            hr_search_advance(search, moves[0].move);
            root = root->children[moves[0].move];
        }
        hr_search_close(search);
    }
}

// What Gumbel noise is for: the largest noisy logit is a draw from the policy.
static void one_visit_plays_by_the_policy(void **state) {
    (void)state;
    enum { DRAWS = 20000 };
    hr_search *search = open_search(&endless, 1, (position){0});
    hr_search_options options = hr_search_defaults(HR_SEARCH_GUMBEL, 1);
    options.explore = true;
    int counts[MOVES] = {0};
    hr_move_report moves[MOVES];
    for (options.seed = 0; options.seed < DRAWS; options.seed++) {
        hr_search_set_root(search, &(position){0});
        hr_search_begin(search, &options);
        run_search(search, guess, 1);
        hr_search_results(search, moves);
        counts[moves[0].move]++;
    }
    for (int j = 0; j < MOVES; j++)
        assert_near(counts[moves[j].move], DRAWS * moves[j].prior,
                    4 * sqrtf(DRAWS * moves[j].prior));
    hr_search_close(search);
}

static void batches_keep_to_the_schedule(void **state) {
    (void)state;
    const int expected[MOVES] = {14, 14, 6, 6, 2, 2, 2, 2, 0};
    for (int batch = 1; batch <= LARGEST_BATCH; batch++) {
        hr_search *search = open_search(&endless, 48, (position){.key = (uint64_t)batch});
        hr_search_options options = hr_search_defaults(HR_SEARCH_GUMBEL, 48);
        options.considered = 8;
        hr_search_begin(search, &options);
        run_search(search, guess, batch);
        hr_move_report moves[MOVES];
        hr_search_results(search, moves);
        for (int j = 0; j < MOVES; j++)
            assert_int_equal(moves[j].visits, expected[j]);
        hr_search_close(search);
    }
}

static void halving_waits_for_every_value(void **state) {
    (void)state;
    hr_search *search = open_search(&endless, 24, (position){0});
    hr_search_options options = hr_search_defaults(HR_SEARCH_GUMBEL, 24);
    options.considered = 8;
    hr_search_begin(search, &options);
    position at;
    hr_leaf leaf = {.state = &at};
    for (int i = 0; i <= 8; i++) { // the root first
        assert_int_equal(hr_search_select(search, &leaf), HR_LEAF_READY);
        float logits[MOVES], value = guess(&at, logits);
        if (i < 8)
            hr_search_finish(search, &leaf, logits, value);
    }
    assert_int_equal(hr_search_select(search, &leaf), HR_LEAF_BLOCKED);
    hr_search_close(search);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_with_the_plain_rendering),
        cmocka_unit_test(one_visit_plays_by_the_policy),
        cmocka_unit_test(batches_keep_to_the_schedule),
        cmocka_unit_test(halving_waits_for_every_value),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
