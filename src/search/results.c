#include "base/random.h"
#include "search/search_state.h"

#include <math.h>
#include <string.h>

static int list_moves(const hr_search *search, hr_move_report *moves) {
    const hr_tree *tree = &search->tree;
    const hr_node *root = &tree->nodes[tree->root];
    float value = hr_node_value(root);
    int count = 0;
    for (uint32_t at = root->child; at; at = tree->nodes[at].sibling) {
        const hr_node *child = &tree->nodes[at];
        moves[count++] =
            (hr_move_report){.move = child->move,
                             .visits = child->visits,
                             .prior = child->prior,
                             .value = hr_node_has_value(child) ? -hr_node_value(child) : value};
    }
    for (int i = 0; i < root->unopened; i++)
        moves[count++] = (hr_move_report){.move = hr_tree_moves(tree, tree->root)[i],
                                          .prior = hr_tree_priors(tree, tree->root)[i],
                                          .value = value};
    return count;
}

static bool ranks_above(const hr_move_report *a, const hr_move_report *b) {
    if (a->visits != b->visits)
        return a->visits > b->visits;
    return a->value != b->value && a->visits ? a->value > b->value : a->prior > b->prior;
}

// Shell's sort, since qsort may allocate.
static void sort_moves(hr_move_report *moves, int count) {
    for (int gap = 40; gap; gap /= 3)
        for (int i = gap; i < count; i++) {
            hr_move_report held = moves[i];
            int to = i;
            for (; to >= gap && ranks_above(&held, &moves[to - gap]); to -= gap)
                moves[to] = moves[to - gap];
            moves[to] = held;
        }
}

// Visits follow a proof only slowly, so it overrules them. Without noise, a sure win of any size
// is preferred to a likely one. The moves are sorted, so a refuted one gives way to its runner-up.
static int heed_proofs(const hr_search *search, const hr_move_report *moves, int count, int move) {
    const hr_tree *tree = &search->tree;
    uint32_t found = hr_tree_find(tree, tree->root, move);
    const hr_node *root = &tree->nodes[tree->root];
    float value = found ? -hr_node_value(&tree->nodes[found]) : root->raw_value;
    float low = found ? -tree->nodes[found].high : -1, high = found ? -tree->nodes[found].low : 1;
    bool takes_wins = !search->options.explore && !search->options.plays_on;
    for (int i = 0; i < count; i++) {
        uint32_t at = hr_tree_find(tree, tree->root, moves[i].move);
        const hr_node *child = &tree->nodes[at];
        if (!at || !hr_node_has_value(child))
            continue;
        bool wins = -child->high > 0, better = -child->high > value || -hr_node_value(child) > high;
        if (takes_wins && wins != (low > 0) ? wins : better) {
            move = child->move;
            value = -hr_node_value(child);
            low = -child->high;
            high = -child->low;
        }
    }
    return move;
}

static void put_first(hr_move_report *moves, int move) {
    size_t index = 0;
    while (moves[index].move != move)
        index++;
    hr_move_report first = moves[index];
    memmove(moves + 1, moves, index * sizeof *moves);
    moves[0] = first;
}

hr_search_report hr_search_results(const hr_search *search, hr_move_report *moves) {
    const hr_node *root = &search->tree.nodes[search->tree.root];
    int count = list_moves(search, moves);
    hr_search_report report = {.visits = root->visits,
                               .move_count = count,
                               .value = hr_node_value(root),
                               .raw_value = root->raw_value,
                               .full = !hr_tree_room(&search->tree),
                               .solved = hr_node_is_solved(root)};
    if (!count)
        return report;
    int chosen = -1;
    if (search->options.method == HR_SEARCH_GUMBEL) {
        chosen = moves[hr_gumbel_conclude(search, moves, count)].move;
    } else {
        float below = (float)(root->visits - 1);
        for (int i = 0; i < count; i++)
            moves[i].target = below > 0 ? (float)moves[i].visits / below : moves[i].prior;
    }
    sort_moves(moves, count);
    put_first(moves, heed_proofs(search, moves, count, chosen < 0 ? moves[0].move : chosen));
    return report;
}

int hr_search_line(const hr_search *search, int move, uint16_t *line, int most) {
    const hr_node *nodes = search->tree.nodes;
    int length = 0;
    if (most > 0)
        line[length++] = (uint16_t)move;
    for (uint32_t at = hr_tree_find(&search->tree, search->tree.root, move); at && length < most;) {
        uint32_t child = nodes[at].child;
        int visits = 0;
        for (at = HR_NO_NODE; child; child = nodes[child].sibling)
            if (nodes[child].visits > 0 && nodes[child].visits >= visits) {
                visits = nodes[child].visits;
                at = child;
            }
        if (at)
            line[length++] = nodes[at].move;
    }
    return length;
}

int hr_search_draw(const hr_move_report *moves, int count, float temperature, uint64_t seed) {
    int most = 0, drawn = moves[0].move;
    for (int i = 0; i < count; i++)
        most = hr_max(most, moves[i].visits);
    hr_random random = {seed};
    double sum = 0;
    for (int i = 0; temperature > 0 && i < count; i++) {
        if (most && !moves[i].visits)
            continue;
        double share = most ? (double)moves[i].visits / most : moves[i].prior;
        double weight = pow(share, 1 / (double)temperature);
        sum += weight;
        if (hr_random_uniform(&random) * sum < weight)
            drawn = moves[i].move;
    }
    return drawn;
}
