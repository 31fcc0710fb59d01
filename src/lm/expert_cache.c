#include "lm/expert_cache.h"

#include "base/clock.h"
#include "lm/tiles.h"

#include <math.h>
#include <stdlib.h>

enum { NONE = -1 };

// The expert that goes is the one used least of late. By recency alone, a cache that holds less
// than one token's experts would never hit.
static const double half_life_steps = 64, highest_heat = 1e100;

typedef struct {
    hr_read read;
    int key; // or NONE
    int pins;
    bool checked;
    bool guessed; // and the router has not yet said otherwise
} slot;

typedef struct {
    int slot;   // or NONE
    int wishes; // in the queue
    double heat;
} expert_state;

typedef struct {
    int layer, expert;
} wish;

struct hr_expert_cache {
    const hr_model *model;
    hr_reader *reader;
    hr_read_timing timing;
    hr_arena arena;
    uint8_t *memory;
    slot *slots;
    int slot_count;
    expert_state *experts; // by key
    double heat_of_a_use;

    // A ring. Those from `head` to `placed` have pinned slots, and up to `lent` they are in use.
    wish *queue;
    int64_t capacity, head, lent, placed, tail;

    float *chances; // by expert of `guessed_layer`; 0 once it has been tried
    int guessed_layer;
    int depth; // guesses are read while fewer reads than this are pending

    hr_expert_counts counts;
    bool failed;
    hr_error error;
};

size_t hr_expert_extent(const hr_model *model, int layer, int expert, size_t *offset) {
    const hr_weights *weights = &model->weights;
    size_t first = (size_t)model->layers[layer].first_expert + (size_t)expert * HR_EXPERT_TENSORS;
    size_t next = first + HR_EXPERT_TENSORS;
    *offset = weights->tensors[first].offset;
    return (next < weights->count ? weights->tensors[next].offset : weights->size) - *offset;
}

size_t hr_expert_slot_bytes(const hr_model *model) {
    size_t most = 0, offset;
    for (int layer = 0; layer < model->config.blocks; layer++)
        for (int i = 0; model->config.sparse[layer] && i < model->config.mixture.count; i++) {
            size_t size = hr_expert_extent(model, layer, i, &offset);
            most = size > most ? size : most;
        }
    return hr_read_round_up(most);
}

int hr_expert_total(const hr_model *model) {
    int total = 0;
    for (int layer = 0; layer < model->config.blocks; layer++)
        total += model->config.sparse[layer] * model->config.mixture.count;
    return total;
}

static void lay_out(hr_expert_cache *cache) {
    const hr_lm_config *config = &cache->model->config;
    hr_arena *arena = &cache->arena;
    int count = config->mixture.count;
    cache->capacity = (int64_t)(config->pipeline.expert_delay + 1) * count;
    // First, where the arena is aligned to a page.
    cache->memory = hr_arena_take(arena, cache->slot_count, hr_expert_slot_bytes(cache->model));
    cache->slots = hr_arena_take(arena, cache->slot_count, sizeof *cache->slots);
    cache->experts = hr_arena_take(arena, (size_t)config->blocks * count, sizeof *cache->experts);
    cache->queue = hr_arena_take(arena, cache->capacity, sizeof *cache->queue);
    cache->chances = hr_arena_take(arena, count, sizeof *cache->chances);
}

size_t hr_expert_cache_bytes(const hr_model *model, int slots) {
    hr_expert_cache cache = {.model = model, .slot_count = slots};
    lay_out(&cache);
    return cache.arena.used;
}

bool hr_expert_cache_open(hr_expert_cache **out, const hr_model *model, hr_reader *reader,
                          int slots, hr_read_timing timing, hr_error *err) {
    hr_expert_cache *cache = malloc(sizeof *cache);
    *out = NULL;
    if (!cache)
        return hr_no_memory(err);
    *cache = (hr_expert_cache){.model = model,
                               .reader = reader,
                               .timing = timing,
                               .slot_count = slots,
                               .heat_of_a_use = 1,
                               .guessed_layer = NONE,
                               .depth = 2};
    lay_out(cache);
    if (!hr_arena_allocate(&cache->arena, err)) {
        free(cache);
        return false;
    }
    lay_out(cache);
    size_t slot_bytes = hr_expert_slot_bytes(model);
    for (int i = 0; i < slots; i++)
        cache->slots[i] = (slot){.read.buffer = cache->memory + i * slot_bytes, .key = NONE};
    for (int key = 0; key < model->config.blocks * model->config.mixture.count; key++)
        cache->experts[key].slot = NONE;
    *out = cache;
    return true;
}

void hr_expert_cache_close(hr_expert_cache *cache) {
    if (!cache)
        return;
    for (int i = 0; i < cache->slot_count; i++)
        hr_reader_wait(cache->reader, &cache->slots[i].read);
    hr_arena_free(&cache->arena);
    free(cache);
}

bool hr_expert_cache_check(const hr_expert_cache *cache, hr_error *err) {
    if (cache->failed)
        *err = cache->error;
    return !cache->failed;
}

hr_expert_counts hr_expert_cache_count(hr_expert_cache *cache) {
    hr_expert_counts counts = cache->counts;
    cache->counts = (hr_expert_counts){0};
    return counts;
}

static expert_state *state_of(const hr_expert_cache *cache, wish which) {
    const hr_lm_config *config = &cache->model->config;
    return &cache->experts[which.layer % config->blocks * config->mixture.count + which.expert];
}

static wish wish_at(const hr_expert_cache *cache, int64_t place) {
    return cache->queue[place % cache->capacity];
}

static slot *slot_at(const hr_expert_cache *cache, int64_t place) {
    return &cache->slots[state_of(cache, wish_at(cache, place))->slot];
}

// One that is wanted or guessed goes only for a sure need, and when no other can.
static slot *find_victim(const hr_expert_cache *cache, bool is_sure) {
    slot *victim = NULL;
    double lowest = INFINITY;
    for (slot *one = cache->slots; one < cache->slots + cache->slot_count; one++) {
        if (one->key == NONE)
            return one;
        const expert_state *held = &cache->experts[one->key];
        bool is_due = held->wishes || one->guessed;
        double worth = is_due ? highest_heat * highest_heat * (1 + held->wishes) : held->heat;
        if (!one->pins && !one->read.pending && (is_sure || !is_due) && worth < lowest)
            victim = one, lowest = worth;
    }
    return victim;
}

static bool start_read(hr_expert_cache *cache, wish which, bool is_sure) {
    slot *to = find_victim(cache, is_sure);
    if (!to)
        return false;
    if (to->key != NONE)
        cache->experts[to->key].slot = NONE;
    expert_state *state = state_of(cache, which);
    size_t offset, size = hr_expert_extent(cache->model, which.layer, which.expert, &offset);
    state->slot = (int)(to - cache->slots);
    *to = (slot){.read = hr_tiles_read_of(offset, size, to->read.buffer),
                 .key = (int)(state - cache->experts),
                 .guessed = !is_sure};
    hr_reader_add(cache->reader, &to->read);
    cache->counts.bytes += (int64_t)size;
    return true;
}

// Gives slots to the wishes in their order, for as long as there are any.
static void place_wishes(hr_expert_cache *cache, int64_t end) {
    for (; cache->placed < end; cache->placed++) {
        wish next = wish_at(cache, cache->placed);
        bool is_held = state_of(cache, next)->slot != NONE;
        if (!is_held && !start_read(cache, next, true))
            return;
        slot *place = slot_at(cache, cache->placed);
        hr_expert_counts *counts = &cache->counts;
        ++*(!is_held ? &counts->misses : place->guessed ? &counts->right_guesses : &counts->hits);
        place->guessed = false;
        place->pins++;
    }
}

// The likeliest that is not in memory, or NONE.
static int next_guess(hr_expert_cache *cache) {
    int best = NONE;
    for (int i = 0; cache->guessed_layer != NONE && i < cache->model->config.mixture.count; i++)
        if (cache->chances[i] > (best == NONE ? 0 : cache->chances[best]) &&
            state_of(cache, (wish){cache->guessed_layer, i})->slot == NONE)
            best = i;
    return best;
}

static void keep_reading(hr_expert_cache *cache) {
    if (cache->timing == HR_READS_BLOCKING)
        return;
    place_wishes(cache, cache->tail);
    int pending = hr_reader_poll(cache->reader), expert;
    for (; cache->placed == cache->tail && pending < cache->depth &&
           (expert = next_guess(cache)) != NONE &&
           start_read(cache, (wish){cache->guessed_layer, expert}, false);
         pending++) {
        cache->chances[expert] = 0;
        cache->counts.guesses++;
    }
    hr_reader_poll(cache->reader);
}

// A wrong guess holds up the reads behind it, so guesses should only fill the disk's idle time.
static void end_guessing(hr_expert_cache *cache) {
    int pending = hr_reader_poll(cache->reader);
    if (pending == 0 && next_guess(cache) != NONE)
        cache->depth = hr_min(cache->depth + 1, cache->slot_count);
    else if (pending > 1)
        cache->depth = hr_max(cache->depth - 1, 1);
    for (int i = 0; i < cache->model->config.mixture.count; i++) {
        const expert_state *state = state_of(cache, (wish){cache->guessed_layer, i});
        if (state->slot != NONE && !state->wishes)
            cache->slots[state->slot].guessed = false;
    }
    cache->guessed_layer = NONE;
}

static void let_time_pass(hr_expert_cache *cache) {
    const hr_lm_config *config = &cache->model->config;
    cache->heat_of_a_use *= exp2(1 / (half_life_steps * config->layers));
    if (cache->heat_of_a_use < highest_heat)
        return;
    for (int key = 0; key < config->blocks * config->mixture.count; key++)
        cache->experts[key].heat /= cache->heat_of_a_use;
    cache->heat_of_a_use = 1;
}

void hr_expert_cache_want(hr_expert_cache *cache, int layer, const hr_routing *routing) {
    if (cache->failed)
        return;
    let_time_pass(cache);
    for (int expert = 0; expert < cache->model->config.mixture.count; expert++) {
        int rows = routing->starts[expert + 1] - routing->starts[expert];
        if (rows == 0)
            continue;
        wish next = cache->queue[cache->tail++ % cache->capacity] = (wish){layer, expert};
        state_of(cache, next)->wishes++;
        state_of(cache, next)->heat += rows * cache->heat_of_a_use;
    }
    if (cache->guessed_layer != NONE)
        end_guessing(cache);
    keep_reading(cache);
}

bool hr_expert_cache_takes_guesses(const hr_expert_cache *cache) {
    const hr_model *model = cache->model;
    return !cache->failed && cache->timing == HR_READS_OVERLAPPED &&
           model->config.pipeline.expert_delay == 0;
}

void hr_expert_cache_guess(hr_expert_cache *cache, int layer, const hr_routing *routing, int rows) {
    hr_mixture mixture = cache->model->config.mixture;
    memset(cache->chances, 0, mixture.count * sizeof *cache->chances);
    for (int i = 0; i < rows * mixture.chosen; i++)
        cache->chances[routing->routes[i].expert] += routing->routes[i].share;
    cache->guessed_layer = layer;
    keep_reading(cache);
}

static void wait_for(hr_expert_cache *cache, const slot *place) {
    if (!place->read.pending)
        return;
    double start = hr_now();
    hr_reader_wait(cache->reader, &place->read);
    cache->counts.wait_s += hr_now() - start;
}

static bool is_due(const hr_expert_cache *cache, int64_t place, int layer, int end) {
    return place < cache->tail && wish_at(cache, place).layer == layer &&
           wish_at(cache, place).expert < end;
}

static void read_blocking(hr_expert_cache *cache, int layer, int end) {
    int64_t last = cache->head;
    while (is_due(cache, last, layer, end))
        last++;
    place_wishes(cache, last);
    for (int64_t i = cache->head; i < cache->placed; i++)
        wait_for(cache, slot_at(cache, i));
}

// If the first wish has no slot, nothing is pinned, and so guesses are being read into all.
static void read_first(hr_expert_cache *cache) {
    for (int i = 0; cache->placed == cache->head; i++) {
        wait_for(cache, &cache->slots[i]);
        place_wishes(cache, cache->tail);
    }
    wait_for(cache, slot_at(cache, cache->head));
    keep_reading(cache);
}

static bool check_slot(hr_expert_cache *cache, hr_team *team, slot *place) {
    place->checked =
        place->checked || hr_tiles_check_read(hr_tiles_of(&cache->model->package), cache->reader,
                                              &place->read, team, &cache->error);
    cache->failed = !place->checked;
    return place->checked;
}

int hr_expert_cache_await(hr_expert_cache *cache, hr_team *team, int layer, int end) {
    if (cache->failed || !is_due(cache, cache->head, layer, end))
        return end;
    if (cache->timing == HR_READS_BLOCKING)
        read_blocking(cache, layer, end);
    else
        read_first(cache);
    for (; is_due(cache, cache->lent, layer, end); cache->lent++) {
        if (cache->lent == cache->placed || slot_at(cache, cache->lent)->read.pending)
            return wish_at(cache, cache->lent).expert;
        if (!check_slot(cache, team, slot_at(cache, cache->lent)))
            break;
    }
    return end;
}

const uint8_t *hr_expert_cache_find(const hr_expert_cache *cache, int layer, int expert) {
    return cache->failed ? cache->memory
                         : cache->slots[state_of(cache, (wish){layer, expert})->slot].read.buffer;
}

void hr_expert_cache_release(hr_expert_cache *cache) {
    if (cache->failed)
        return;
    for (; cache->head < cache->lent; cache->head++) {
        slot_at(cache, cache->head)->pins--;
        state_of(cache, wish_at(cache, cache->head))->wishes--;
    }
    keep_reading(cache);
}
