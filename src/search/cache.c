#include "search/cache.h"

#include "base/memory.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { CACHE_LINE = 64, OVERHEAD = 512 };

typedef struct {
    uint64_t key;
    atomic_bool busy;
    bool filled;
    float value, logits[];
} entry;

struct hr_eval_cache {
    hr_arena arena;
    uint8_t *entries;
    size_t count, stride, logit_bytes;
};

bool hr_eval_cache_open(hr_eval_cache **out, int move_count, size_t bytes, hr_error *err) {
    hr_eval_cache *cache = *out = calloc(1, sizeof *cache);
    if (!cache)
        return hr_no_memory(err);
    cache->logit_bytes = (size_t)move_count * sizeof(float);
    cache->stride = (size_t)hr_round_up((int)(sizeof(entry) + cache->logit_bytes), CACHE_LINE);
    cache->count = bytes > OVERHEAD + cache->stride ? (bytes - OVERHEAD) / cache->stride : 1;
    hr_arena_take(&cache->arena, cache->count, cache->stride);
    if (!hr_arena_allocate(&cache->arena, err)) {
        free(cache);
        *out = NULL;
        return false;
    }
    cache->entries = hr_arena_take(&cache->arena, cache->count, cache->stride);
    return true;
}

void hr_eval_cache_close(hr_eval_cache *cache) {
    if (cache)
        hr_arena_free(&cache->arena);
    free(cache);
}

// NULL if another thread has it. The product spreads keys that are not hashes.
static entry *claim(hr_eval_cache *cache, uint64_t key) {
    size_t index = (size_t)(((unsigned __int128)(key * 0x9e3779b97f4a7c15) * cache->count) >> 64);
    entry *place = (entry *)(cache->entries + index * cache->stride);
    return atomic_exchange_explicit(&place->busy, true, memory_order_acquire) ? NULL : place;
}

static void release(entry *place) {
    atomic_store_explicit(&place->busy, false, memory_order_release);
}

bool hr_eval_cache_find(hr_eval_cache *cache, uint64_t key, float *logits, float *value) {
    entry *place = claim(cache, key);
    if (!place)
        return false;
    bool found = place->filled && place->key == key;
    if (found) {
        memcpy(logits, place->logits, cache->logit_bytes);
        *value = place->value;
    }
    release(place);
    return found;
}

void hr_eval_cache_store(hr_eval_cache *cache, uint64_t key, const float *logits, float value) {
    entry *place = claim(cache, key);
    if (!place)
        return;
    place->key = key;
    place->filled = true;
    place->value = value;
    memcpy(place->logits, logits, cache->logit_bytes);
    release(place);
}
