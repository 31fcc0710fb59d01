// The bookkeeping of the paged cache: a tree of tokens, a slot for each, in pages of slots.
// A sequence holds its last slot, its tip, and through it the path back to the root. Sequences
// that start alike find the same slots. A page that nobody holds stays until it is needed.
#ifndef HR_ENGINE_CACHE_H
#define HR_ENGINE_CACHE_H

#include "base/memory.h"
#include "nn/attention.h"

enum { HR_PAGE_SLOTS = 32, HR_NO_SLOT = -1 }; // HR_NO_SLOT is also the tip of an empty sequence

typedef struct hr_page hr_page;

typedef struct {
    int page_count, held_pages;
    hr_page *pages;
    int32_t *tokens;
    uint32_t *generations; // of the weights that computed each slot
    uint32_t generation;
    int32_t first_root, first_free, untouched, oldest_idle, newest_idle;
} hr_cache;

void hr_cache_lay_out(hr_cache *cache, hr_arena *arena, int page_count);

// Both move *tip on by one token, or return false.
// To a slot that the present weights computed, or are about to.
bool hr_cache_follow(hr_cache *cache, int32_t *tip, int32_t token);
// To a new slot, which the caller must compute. Fails if every page is held.
bool hr_cache_extend(hr_cache *cache, int32_t *tip, int32_t token);
void hr_cache_release(hr_cache *cache, int32_t *tip);

// Slots computed so far stay for those who hold them, and are never found again.
void hr_cache_forget(hr_cache *cache);

// The path to the tip.
int hr_cache_run_count(const hr_cache *cache, int32_t tip);
void hr_cache_runs(const hr_cache *cache, int32_t tip, hr_key_run *runs);

#endif
