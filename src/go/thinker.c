#include "go/thinker.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/random.h"
#include "search/cache.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

enum {
    SYMMETRIES = 8,
    LARGEST_BATCH = 16,
    VISITS_A_LEAF = 24, // that the root must have for each leaf in flight
    PATIENCE = 64,      // visits without the network between two looks at the clock
    CACHE_SHARE = 16,   // of the memory. Inputs hold recent moves, so few positions recur
};

static const size_t default_memory = (size_t)512 << 20;
static const float lead_share = 0.1F;

// What one thread works with.
typedef struct {
    hr_go_runner *runner;
    hr_random random;
    int64_t evaluations;
    hr_leaf leaves[LARGEST_BATCH];
    uint64_t keys[LARGEST_BATCH];
    uint8_t symmetries[LARGEST_BATCH];
    hr_go_board boards[LARGEST_BATCH];
    hr_go_input inputs[LARGEST_BATCH];
    hr_go_output outputs[LARGEST_BATCH];
} worker;

// All that depends on the size of the board.
typedef struct {
    int size, threads;
    hr_go_prepared *prepared;
    hr_search *search;
    hr_eval_cache *cache;
    worker *workers;
} equipment;

struct hr_go_thinker {
    const hr_go_network *network;
    hr_team *team;
    hr_go_thinker_options options;
    hr_go_preferences preferences;
    hr_go_bars bars;
    equipment kit;
    hr_go_board trial;
    int kept_visits; // at the start of the thought in progress
    double deadline;
};

static void unequip(equipment *kit) {
    for (int i = 0; kit->workers && i < kit->threads; i++)
        hr_go_runner_close(kit->workers[i].runner);
    free(kit->workers);
    hr_eval_cache_close(kit->cache);
    hr_search_close(kit->search);
    hr_go_prepared_close(kit->prepared);
}

static bool equip(hr_go_thinker *thinker, int size, hr_error *err) {
    equipment kit = {.size = size, .threads = hr_team_threads(thinker->team)};
    hr_game game = hr_go_game(size, &thinker->preferences);
    size_t memory = thinker->options.memory, cache_bytes = memory / CACHE_SHARE;
    kit.workers = calloc((size_t)kit.threads, sizeof *kit.workers);
    bool ok = (kit.workers || hr_no_memory(err)) &&
              hr_go_prepared_open(&kit.prepared, thinker->network, size, err) &&
              hr_search_open(&kit.search, &game, memory - cache_bytes, err) &&
              hr_eval_cache_open(&kit.cache, game.move_count, cache_bytes, err);
    for (int i = 0; ok && i < kit.threads; i++) {
        kit.workers[i].random.state = hr_random_key(thinker->options.seed, (uint64_t)i);
        ok = hr_go_runner_open(&kit.workers[i].runner, thinker->network, size, err);
    }
    if (!ok) {
        unequip(&kit);
        return false;
    }
    hr_go_prepared_update(kit.prepared, (const float *)thinker->network->weights.data);
    unequip(&thinker->kit);
    thinker->kit = kit;
    return true;
}

hr_go_preferences hr_go_playing_preferences(const hr_go_shape *shape) {
    return (hr_go_preferences){.lead_share = hr_go_lead_share(shape, lead_share),
                               .spare_eyes = true};
}

bool hr_go_thinker_open(hr_go_thinker **out, const hr_go_network *network,
                        hr_go_thinker_options options, hr_team *team, hr_error *err) {
    hr_go_thinker *thinker = *out = calloc(1, sizeof *thinker);
    if (!thinker)
        return hr_no_memory(err);
    thinker->network = network;
    thinker->team = team;
    thinker->options = options;
    if (!options.memory)
        thinker->options.memory = default_memory;
    thinker->preferences = hr_go_playing_preferences(&network->shape);
    if (!equip(thinker, network->shape.size, err)) {
        free(thinker);
        *out = NULL;
        return false;
    }
    hr_go_start(&thinker->trial, network->shape.size, network->shape.komi);
    hr_search_set_root(thinker->kit.search, &thinker->trial);
    return true;
}

void hr_go_thinker_close(hr_go_thinker *thinker) {
    if (thinker)
        unequip(&thinker->kit);
    free(thinker);
}

// Games that began differently may differ in what superko forbids, hence the legal moves.
static bool are_alike(const hr_go_board *a, const hr_go_board *b) {
    if (a->komi != b->komi || a->to_move != b->to_move || a->passes != b->passes ||
        a->hash != b->hash || memcmp(a->recent, b->recent, sizeof a->recent) != 0)
        return false;
    uint16_t of_a[HR_GO_MAX_MOVES], of_b[HR_GO_MAX_MOVES];
    int count = hr_go_legal_moves(a, of_a);
    return count == hr_go_legal_moves(b, of_b) &&
           memcmp(of_a, of_b, (size_t)count * sizeof *of_a) == 0;
}

static bool follow(hr_go_thinker *thinker, const hr_go_board *board) {
    hr_go_board *trial = &thinker->trial;
    hr_go_copy(trial, hr_search_root(thinker->kit.search));
    int moves = board->move_count - trial->move_count;
    if (moves < 0 || moves > 2)
        return false;
    for (int age = moves - 1; age >= 0; age--) {
        if (board->recent[age] == HR_GO_NO_MOVE || !hr_go_is_legal(trial, board->recent[age]))
            return false;
        hr_go_play(trial, board->recent[age]);
    }
    if (!are_alike(trial, board))
        return false;
    for (int age = moves - 1; age >= 0; age--)
        hr_search_advance(thinker->kit.search, board->recent[age]);
    return true;
}

bool hr_go_thinker_set_board(hr_go_thinker *thinker, const hr_go_board *board, hr_error *err) {
    bool resized = board->size != thinker->kit.size;
    if (resized && !equip(thinker, board->size, err))
        return false;
    if (resized || !follow(thinker, board))
        hr_search_set_root(thinker->kit.search, board);
    return true;
}

void hr_go_thinker_bar(hr_go_thinker *thinker, const hr_go_bars *bars) {
    static const hr_go_bars none;
    bool any = memcmp(bars->turns, none.turns, sizeof none.turns) != 0;
    if (memcmp(any ? bars : &none, &thinker->bars, sizeof none) == 0)
        return;
    thinker->bars = any ? *bars : none;
    thinker->preferences.bars = any ? &thinker->bars : NULL;
    hr_go_copy(&thinker->trial, hr_search_root(thinker->kit.search));
    hr_search_set_root(thinker->kit.search, &thinker->trial);
}

// Selects up to `wanted` leaves that the cache does not know, and returns how many.
static int gather(const hr_go_thinker *thinker, worker *self, int wanted, hr_leaf_status *status) {
    const equipment *kit = &thinker->kit;
    int count = 0;
    for (int known = 0; count < wanted && known < PATIENCE;) {
        hr_leaf *leaf = &self->leaves[count];
        leaf->state = &self->boards[count];
        *status = hr_search_select(kit->search, leaf);
        if (*status != HR_LEAF_READY)
            break;
        hr_go_input_of(&thinker->network->shape, leaf->state, &self->inputs[count]);
        self->keys[count] = hr_go_input_key(&self->inputs[count], kit->size);
        float *logits = self->outputs[count].logits, value;
        if (hr_eval_cache_find(kit->cache, self->keys[count], logits, &value)) {
            hr_search_finish(kit->search, leaf, logits, value);
            known++;
        } else {
            self->symmetries[count++] = (uint8_t)(hr_random_next(&self->random) % SYMMETRIES);
        }
    }
    return count;
}

static void evaluate(const hr_go_thinker *thinker, worker *self, int count) {
    const equipment *kit = &thinker->kit;
    hr_go_run(self->runner, kit->prepared, self->inputs, self->symmetries, count, false,
              self->outputs);
    for (int i = 0; i < count; i++) {
        const hr_go_output *output = &self->outputs[i];
        float value = hr_go_utility(&thinker->preferences, kit->size, output->value, output->lead);
        hr_search_finish(kit->search, &self->leaves[i], output->logits, value);
        hr_eval_cache_store(kit->cache, self->keys[i], output->logits, value);
    }
    self->evaluations += count;
}

static void work(void *context, int chunk, int thread) {
    (void)chunk;
    const hr_go_thinker *thinker = context;
    worker *self = &thinker->kit.workers[thread];
    int full_speed = hr_min(hr_go_runner_batch(self->runner), LARGEST_BATCH);
    hr_leaf_status status = HR_LEAF_READY;
    do {
        // Leaves in flight are chosen blind, so they stay a small share of the visits.
        int64_t allowed =
            (thinker->kept_visits / thinker->kit.threads + self->evaluations) / VISITS_A_LEAF;
        int wanted = allowed < full_speed ? hr_max(1, (int)allowed) : full_speed;
        int count = gather(thinker, self, wanted, &status);
        if (count)
            evaluate(thinker, self, count);
        else if (status == HR_LEAF_BLOCKED)
            sched_yield();
    } while (status != HR_LEAF_SPENT && hr_now() < thinker->deadline);
}

void hr_go_think(hr_go_thinker *thinker, int visits, double seconds, hr_go_thought *thought) {
    const equipment *kit = &thinker->kit;
    thinker->deadline = hr_now() + seconds;
    hr_search_options options = hr_search_defaults(HR_SEARCH_PUCT, visits);
    options.patience = PATIENCE;
    hr_search_begin(kit->search, &options);
    thinker->kept_visits = hr_search_results(kit->search, thought->moves).visits;
    hr_team_run(thinker->team, kit->threads, work, thinker);
    thought->root = hr_search_results(kit->search, thought->moves);
    thought->evaluations = 0;
    for (int i = 0; i < kit->threads; i++) {
        thought->evaluations += kit->workers[i].evaluations;
        kit->workers[i].evaluations = 0;
    }
}

const hr_search *hr_go_thinker_search(const hr_go_thinker *thinker) {
    return thinker->kit.search;
}

void hr_go_thinker_judge(hr_go_thinker *thinker, hr_go_output *output) {
    const equipment *kit = &thinker->kit;
    worker *self = &kit->workers[0];
    for (int i = 0; i < SYMMETRIES; i++) {
        hr_go_input_of(&thinker->network->shape, hr_search_root(kit->search), &self->inputs[i]);
        self->symmetries[i] = (uint8_t)i;
    }
    hr_go_run(self->runner, kit->prepared, self->inputs, self->symmetries, SYMMETRIES, true,
              self->outputs);
    memset(output, 0, sizeof *output);
    int points = kit->size * kit->size;
    for (const hr_go_output *one = self->outputs; one < self->outputs + SYMMETRIES; one++) {
        for (int move = 0; move <= points; move++)
            output->logits[move] += one->logits[move] / SYMMETRIES;
        for (int point = 0; point < points; point++)
            output->ownership[point] += one->ownership[point] / SYMMETRIES;
        output->value += one->value / SYMMETRIES;
        output->lead += one->lead / SYMMETRIES;
    }
}
