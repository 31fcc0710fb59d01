#include "task/go/hall.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/random.h"
#include "go/remote.h"
#include "search/cache.h"

#include <stdatomic.h>
#include <stdlib.h>

// With a table to spare, a thread always finds a free one.
enum { TABLES_A_THREAD = 2, LEAST_TABLE = 8, REMOTE_TABLE = 64, CACHED_A_THREAD = 16384 };

// Long beside the actor's work between two runs, and short beside a step of the learner.
static const double run_s = 0.008;
static const double reconnect_s = 10;

typedef struct {
    hr_go_seat seat;
    hr_leaf leaf;
    uint64_t key;
    bool waiting; // its leaf, for the network
    hr_go_input input;
} place;

// One thread's buffers, each for a table.
typedef struct {
    hr_go_runner *runner;
    hr_go_remote remote;
    double reconnect_at;
    place **batch;
    hr_go_input *inputs;
    uint8_t *symmetries;
    hr_go_output *outputs;
    hr_move_report *moves;
} desk;

struct hr_go_hall {
    hr_go_hall_plan plan;
    hr_game game;
    int size, threads, table_seats, tables;
    hr_eval_cache *cache;
    place *places;
    desk *desks;
    atomic_bool *table_taken;
    hr_arena arena;
    double deadline;
    atomic_uint next_table;
    _Atomic int64_t evaluations;
};

static void lay_out(hr_go_hall *hall) {
    hr_arena *arena = &hall->arena;
    size_t batch = (size_t)hall->table_seats;
    hall->places = hr_arena_take(arena, (size_t)hall->plan.seats, sizeof *hall->places);
    hall->desks = hr_arena_take(arena, (size_t)hall->threads, sizeof *hall->desks);
    hall->table_taken = hr_arena_take(arena, (size_t)hall->tables, sizeof *hall->table_taken);
    for (int i = 0; i < hall->plan.seats; i++) {
        void *state = hr_arena_take(arena, 1, hall->game.state_size);
        if (state)
            hall->places[i].leaf.state = state;
    }
    for (int i = 0; i < hall->threads; i++) {
        desk own = {.remote = {hall->plan.evaluator, &hall->plan.network->shape, .fd = -1}};
        own.batch = hr_arena_take(arena, batch, sizeof(place *));
        own.inputs = hr_arena_take(arena, batch, sizeof *own.inputs);
        own.symmetries = hr_arena_take(arena, batch, sizeof *own.symmetries);
        own.outputs = hr_arena_take(arena, batch, sizeof *own.outputs);
        own.moves = hr_arena_take(arena, HR_GO_MAX_MOVES, sizeof *own.moves);
        if (hall->desks)
            hall->desks[i] = own;
    }
}

static size_t cache_bytes(const hr_go_hall *hall) {
    return (size_t)hall->threads * CACHED_A_THREAD * (hall->game.move_count + 8) * sizeof(float);
}

static bool choose_tables(hr_go_hall *hall, hr_error *err) {
    hr_go_runner *runner = NULL;
    if (!hr_go_runner_open(&runner, hall->plan.network, hall->size, err))
        return false;
    int full =
        hall->plan.evaluator ? REMOTE_TABLE : hr_round_up(LEAST_TABLE, hr_go_runner_batch(runner));
    hr_go_runner_close(runner);
    if (!hall->plan.seats)
        hall->plan.seats = TABLES_A_THREAD * hall->threads * full;
    int share = hr_ceil_div(hall->plan.seats, hall->threads);
    hall->table_seats =
        hall->plan.evaluator ? hr_ceil_div(share, TABLES_A_THREAD) : hr_min(full, share);
    hall->tables = hr_ceil_div(hall->plan.seats, hall->table_seats);
    return true;
}

bool hr_go_hall_open(hr_go_hall **out, const hr_go_hall_plan *plan, size_t *bytes, hr_error *err) {
    hr_go_hall *hall = *out = calloc(1, sizeof *hall);
    if (!hall)
        return hr_no_memory(err);
    hall->plan = *plan;
    hall->size = plan->network->shape.size;
    hall->threads = hr_team_threads(plan->team);
    hall->game = hr_go_game(hall->size, &hall->plan.preferences);
    if (!choose_tables(hall, err))
        return false;
    lay_out(hall);
    *bytes = hall->arena.used + cache_bytes(hall) +
             hall->plan.seats * hr_search_bytes(&hall->game, plan->visits) +
             hall->threads * hr_go_runner_bytes(plan->network, hall->size);
    return true;
}

bool hr_go_hall_load(hr_go_hall *hall, hr_error *err) {
    if (!hr_arena_allocate(&hall->arena, err))
        return false;
    lay_out(hall);
    for (int i = 0; i < hall->plan.seats; i++)
        if (!hr_search_open(&hall->places[i].seat.search, &hall->game,
                            hr_search_bytes(&hall->game, hall->plan.visits), err))
            return false;
    for (int i = 0; i < hall->threads; i++)
        if (!hr_go_runner_open(&hall->desks[i].runner, hall->plan.network, hall->size, err) ||
            (hall->plan.evaluator && !hr_go_remote_connect(&hall->desks[i].remote, err)))
            return false;
    return hr_eval_cache_open(&hall->cache, hall->game.move_count, cache_bytes(hall), err);
}

void hr_go_hall_close(hr_go_hall *hall) {
    if (!hall)
        return;
    for (int i = 0; hall->places && i < hall->plan.seats; i++)
        hr_search_close(hall->places[i].seat.search);
    for (int i = 0; hall->desks && i < hall->threads; i++) {
        hr_go_runner_close(hall->desks[i].runner);
        hr_go_remote_close(&hall->desks[i].remote);
    }
    hr_eval_cache_close(hall->cache);
    hr_arena_free(&hall->arena);
    free(hall);
}

int hr_go_hall_seats(const hr_go_hall *hall) {
    return hall->plan.seats;
}

hr_go_seat *hr_go_hall_seat(hr_go_hall *hall, int seat) {
    return &hall->places[seat].seat;
}

int64_t hr_go_hall_evaluations(const hr_go_hall *hall) {
    return hall->evaluations;
}

// Searches and moves on until the seat needs the network, or is idle.
static void seek_leaf(hr_go_hall *hall, const desk *own, int index) {
    place *at = &hall->places[index];
    hr_search *search = at->seat.search;
    while (at->seat.mind && !at->waiting) {
        if (hr_search_select(search, &at->leaf) != HR_LEAF_READY) {
            hall->plan.searched(hall->plan.context, index, own->moves,
                                hr_search_results(search, own->moves).move_count);
            continue;
        }
        hr_go_input_of(&hall->plan.network->shape, at->leaf.state, &at->input);
        at->key = hr_random_key(at->seat.mind->key, hr_go_input_key(&at->input, hall->size));
        float value;
        at->waiting = !hr_eval_cache_find(hall->cache, at->key, own->outputs->logits, &value);
        if (!at->waiting)
            hr_search_finish(search, &at->leaf, own->outputs->logits, value);
    }
}

static bool run_remotely(desk *own, const hr_go_mind *mind, int count) {
    hr_go_remote *remote = &own->remote;
    hr_error err;
    if (!remote->address || hr_now() < own->reconnect_at)
        return false;
    bool was_connected = remote->fd >= 0;
    if ((was_connected || hr_go_remote_connect(remote, &err)) &&
        hr_go_remote_run(remote, mind->key | 1, &mind->published, own->inputs, own->symmetries,
                         count, own->outputs, &err))
        return true;
    if (was_connected)
        hr_log("%s; this thread evaluates its own leaves until that is back", err.message);
    own->reconnect_at = hr_now() + reconnect_s;
    return false;
}

// Evaluates the waiting leaves from `first` on that have its mind.
static void evaluate_leaves(hr_go_hall *hall, desk *own, place *first, const place *end) {
    const hr_go_mind *mind = first->seat.mind;
    int count = 0;
    for (place *at = first; at < end; at++) {
        if (!at->waiting || at->seat.mind != mind)
            continue;
        own->inputs[count] = at->input;
        own->symmetries[count] = (uint8_t)(at->key >> 29 & 7);
        own->batch[count++] = at;
    }
    if (!run_remotely(own, mind, count))
        hr_go_run(own->runner, mind->prepared, own->inputs, own->symmetries, count, false,
                  own->outputs);
    for (int i = 0; i < count; i++) {
        place *at = own->batch[i];
        const hr_go_output *output = &own->outputs[i];
        float value =
            hr_go_utility(&hall->plan.preferences, hall->size, output->value, output->lead);
        hr_eval_cache_store(hall->cache, at->key, output->logits, value);
        hr_search_finish(at->seat.search, &at->leaf, output->logits, value);
        at->waiting = false;
    }
    hall->evaluations += count;
}

// False if the table needed no evaluation, as all its seats are idle.
static bool serve_table(hr_go_hall *hall, desk *own, int table) {
    int first = table * hall->table_seats,
        end = hr_min(hall->plan.seats, first + hall->table_seats);
    for (int i = first; i < end; i++)
        seek_leaf(hall, own, i);
    bool served = false;
    for (int i = first; i < end; i++) {
        served |= hall->places[i].waiting;
        if (hall->places[i].waiting)
            evaluate_leaves(hall, own, &hall->places[i], &hall->places[end]);
    }
    return served;
}

// All chunks end at one time, so one that no thread was free for costs nothing.
static void serve(void *context, int chunk, int thread) {
    hr_go_hall *hall = context;
    bool must = chunk == 0; // however late it is, a run makes progress
    for (int in_vain = 0; in_vain < hall->tables && (must || hr_now() < hall->deadline);) {
        int table = (int)(hall->next_table++ % (unsigned)hall->tables);
        bool served = false;
        if (!atomic_exchange(&hall->table_taken[table], true)) {
            served = serve_table(hall, &hall->desks[thread], table);
            atomic_store(&hall->table_taken[table], false);
        }
        in_vain = served ? 0 : in_vain + 1;
        must &= !served;
    }
}

bool hr_go_hall_run(hr_go_hall *hall) {
    bool busy = false;
    for (int i = 0; i < hall->plan.seats; i++)
        busy |= hall->places[i].seat.mind != NULL;
    if (!busy)
        return false;
    hr_team_enter(hall->plan.team);
    hall->deadline = hr_now() + run_s;
    hr_team_run(hall->plan.team, hr_min(hall->threads, hall->tables), serve, hall);
    hr_team_leave(hall->plan.team);
    return true;
}
