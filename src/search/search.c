#include "search/search_state.h"

#include <math.h>
#include <sched.h>
#include <string.h>

enum {
    DEEPEST = 1024,           // a visit goes no further
    FEWEST_SLOTS = 2,         // a root, and the move that ends its game
    PADDING = 1024,           // more than the arena leaves between the buffers
    SPINS_BEFORE_YIELD = 500, // by then the holder has lost its core
};

hr_search_options hr_search_defaults(hr_search_method method, int visits) {
    return (hr_search_options){.method = method,
                               .visits = visits,
                               .exploration = 1.1F,
                               .exploration_growth = 0.45F,
                               .first_play_reduction = 0.2F,
                               .virtual_loss = 1,
                               .noise_share = 0.25F,
                               .noise_concentration = 10.83F,
                               .considered = hr_max(2, hr_min(16, visits / 2)),
                               .visit_offset = 50,
                               .value_scale = 0.1F,
                               .least_spread = 0.1F};
}

static size_t fixed_bytes(const hr_game *game) {
    return sizeof(hr_search) + game->state_size + hr_tree_slot_bytes(game->move_count) +
           (size_t)game->move_count * (sizeof(float) + sizeof(int)) + PADDING;
}

// A visit takes one slot, and another if it finds a move that ends the game.
size_t hr_search_bytes(const hr_game *game, int visits) {
    size_t slots = 2 * ((size_t)hr_max(visits, 0) + 1);
    return fixed_bytes(game) + slots * hr_tree_slot_bytes(game->move_count);
}

static hr_search *lay_out(hr_search *plan, uint32_t slots) {
    hr_arena *arena = &plan->arena;
    size_t moves = (size_t)plan->game.move_count;
    hr_search *search = hr_arena_take(arena, 1, sizeof *search);
    plan->state = hr_arena_take(arena, 1, plan->game.state_size);
    plan->noisy = hr_arena_take(arena, moves, sizeof *plan->noisy);
    plan->new_visits = hr_arena_take(arena, moves, sizeof *plan->new_visits);
    hr_tree_lay_out(&plan->tree, arena, plan->game.move_count, slots);
    return search;
}

bool hr_search_open(hr_search **out, const hr_game *game, size_t bytes, hr_error *err) {
    *out = NULL;
    size_t fixed = fixed_bytes(game), slot = hr_tree_slot_bytes(game->move_count);
    if (bytes < fixed + FEWEST_SLOTS * slot)
        return hr_reject(err, "a search cannot fit in %zu bytes; give it at least %zu", bytes,
                         fixed + FEWEST_SLOTS * slot);
    size_t fitting = (bytes - fixed) / slot;
    uint32_t slots = fitting < INT32_MAX ? (uint32_t)fitting : INT32_MAX;
    hr_search plan = {.game = *game};
    lay_out(&plan, slots);
    if (!hr_arena_allocate(&plan.arena, err))
        return false;
    *out = lay_out(&plan, slots);
    hr_tree_clear(&plan.tree);
    memcpy(*out, &plan, sizeof plan);
    return true;
}

void hr_search_close(hr_search *search) {
    if (!search)
        return;
    hr_arena arena = search->arena; // which holds the search itself
    hr_arena_free(&arena);
}

static void prepare_root(hr_search *search) {
    const hr_tree *tree = &search->tree;
    const hr_node *root = &tree->nodes[tree->root];
    size_t move_count = (size_t)search->game.move_count;
    memset(search->noisy, 0, move_count * sizeof *search->noisy);
    memset(search->new_visits, 0, move_count * sizeof *search->new_visits);
    search->begun = 0;
    search->root_moves = root->unopened;
    if (!root->expanded)
        return;
    for (int i = 0; i < root->unopened; i++)
        search->noisy[hr_tree_moves(tree, tree->root)[i]] = hr_tree_priors(tree, tree->root)[i];
    for (uint32_t at = root->child; at; at = tree->nodes[at].sibling) {
        search->noisy[tree->nodes[at].move] = tree->nodes[at].prior;
        search->root_moves++;
    }
    (search->options.method == HR_SEARCH_PUCT ? hr_puct_prepare : hr_gumbel_prepare)(search);
}

// Until the next hr_search_begin, the results are those of the kept visits alone.
static void forget_options(hr_search *search) {
    search->options = (hr_search_options){.method = HR_SEARCH_PUCT};
}

void hr_search_set_root(hr_search *search, const void *state) {
    if (state != search->state)
        search->game.copy(search->state, state);
    hr_tree_clear(&search->tree);
    forget_options(search);
}

void hr_search_advance(hr_search *search, int move) {
    search->game.play(search->state, move);
    hr_tree_advance(&search->tree, move);
    forget_options(search);
}

const void *hr_search_root(const hr_search *search) {
    return search->state;
}

void hr_search_begin(hr_search *search, const hr_search_options *options) {
    hr_tree *tree = &search->tree;
    search->options = *options;
    bool cramped = options->method == HR_SEARCH_GUMBEL &&
                   (int64_t)hr_tree_room(tree) < (int64_t)options->visits;
    // Leaves that were never finished would block their lines for good.
    if (cramped || tree->nodes[tree->root].in_flight)
        hr_tree_clear(tree);
    prepare_root(search);
}

// It is held for about a microsecond, far less than sleeping would take.
static void lock(hr_search *search) {
    while (atomic_exchange_explicit(&search->locked, true, memory_order_acquire))
        for (int spins = 0; atomic_load_explicit(&search->locked, memory_order_relaxed);) {
            if (spins == SPINS_BEFORE_YIELD) {
                sched_yield();
                continue;
            }
            spins++;
#ifdef __x86_64__
            __builtin_ia32_pause();
#endif
        }
}

static void unlock(hr_search *search) {
    atomic_store_explicit(&search->locked, false, memory_order_release);
}

static float tame(float value) {
    return isnan(value) ? 0 : hr_clamp(value, -1, 1);
}

typedef struct {
    uint16_t moves[DEEPEST];
    int depth;
    uint32_t leaf; // HR_NO_NODE if the visit needed no evaluation, and is over
} descent;

static bool is_spent(const hr_search *search) {
    const hr_node *root = &search->tree.nodes[search->tree.root];
    int begun =
        search->options.method == HR_SEARCH_PUCT ? root->visits + root->in_flight : search->begun;
    return begun >= search->options.visits || !hr_tree_room(&search->tree);
}

static hr_leaf_status descend(hr_search *search, descent *path) {
    hr_tree *tree = &search->tree;
    uint32_t at = tree->root;
    const hr_node *node = &tree->nodes[at];
    if ((node->expanded || node->in_flight) && is_spent(search))
        return HR_LEAF_SPENT;
    if (hr_node_is_awaited(node))
        return HR_LEAF_BLOCKED;
    path->depth = 0;
    while (node->expanded && path->depth < DEEPEST && !(path->depth && hr_node_is_solved(node))) {
        hr_choice choice = search->options.method == HR_SEARCH_PUCT ? hr_puct_choose(search, at)
                                                                    : hr_gumbel_choose(search, at);
        if (!choice.child && choice.index < 0)
            return HR_LEAF_BLOCKED;
        at = choice.child ? choice.child : hr_tree_open(tree, at, choice.index);
        node = &tree->nodes[at];
        path->moves[path->depth++] = node->move;
    }
    if (path->depth) {
        search->new_visits[path->moves[0]]++;
        search->begun++;
    }
    hr_tree_begin_visit(tree, at);
    path->leaf = hr_node_has_value(node) ? HR_NO_NODE : at;
    if (!path->leaf)
        hr_tree_back_up(tree, at, hr_node_value(node));
    return HR_LEAF_READY;
}

// Makes the leaf's state. If the game is over there, ends the visit and returns false.
static bool reach(hr_search *search, const descent *path, hr_leaf *leaf) {
    const hr_game *game = &search->game;
    game->copy(leaf->state, search->state);
    for (int i = 0; i < path->depth; i++)
        game->play(leaf->state, path->moves[i]);
    leaf->node = path->leaf;
    float value;
    if (!path->depth || !game->is_over(game->context, leaf->state, &value))
        return true;
    lock(search);
    hr_tree_solve(&search->tree, leaf->node, tame(value));
    hr_tree_back_up(&search->tree, leaf->node, tame(value));
    unlock(search);
    return false;
}

hr_leaf_status hr_search_select(hr_search *search, hr_leaf *leaf) {
    descent path;
    int patience = search->options.patience;
    do {
        lock(search);
        hr_leaf_status status = descend(search, &path);
        unlock(search);
        if (status != HR_LEAF_READY || (path.leaf && reach(search, &path, leaf)))
            return status;
    } while (patience <= 0 || --patience > 0);
    return HR_LEAF_BLOCKED;
}

void hr_search_finish(hr_search *search, const hr_leaf *leaf, const float *logits, float value) {
    const hr_game *game = &search->game;
    hr_tree *tree = &search->tree;
    uint16_t *moves = hr_tree_moves(tree, leaf->node);
    int count = game->moves(game->context, leaf->state, moves), ending_index = -1;
    float priors = hr_tree_set_priors(tree, leaf->node, count, logits), ending_value = 0;
    int ending = game->ending ? game->ending(game->context, leaf->state, &ending_value) : -1;
    for (int i = 0; ending >= 0 && i < count; i++)
        if (moves[i] == ending)
            ending_index = i;

    lock(search);
    hr_node *node = &tree->nodes[leaf->node];
    node->expanded = true;
    node->raw_value = tame(value);
    node->unopened = (uint16_t)count;
    node->unopened_prior = priors;
    node->next_prior = hr_tree_priors(tree, leaf->node)[count - 1];
    if (ending_index >= 0 && hr_tree_room(tree))
        hr_tree_solve(tree, hr_tree_open(tree, leaf->node, ending_index), -tame(ending_value));
    hr_tree_back_up(tree, leaf->node, node->raw_value);
    if (leaf->node == tree->root)
        prepare_root(search);
    unlock(search);
}
