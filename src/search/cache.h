// Evaluations by a 64-bit key, in a fixed space. A new one displaces an old one. Any threads may
// call find and store at once, and none of them waits.
#ifndef HR_SEARCH_CACHE_H
#define HR_SEARCH_CACHE_H

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

typedef struct hr_eval_cache hr_eval_cache;

// It takes at most `bytes`, or one entry's. An evaluation has `move_count` logits.
bool hr_eval_cache_open(hr_eval_cache **out, int move_count, size_t bytes, hr_error *err);
// Accepts NULL.
void hr_eval_cache_close(hr_eval_cache *cache);

// An entry that another thread is using counts as missing, and is not replaced.
bool hr_eval_cache_find(hr_eval_cache *cache, uint64_t key, float *logits, float *value);
void hr_eval_cache_store(hr_eval_cache *cache, uint64_t key, const float *logits, float value);

#endif
