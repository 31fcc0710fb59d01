// The experts that are in memory, out of a .tiles file. They are read in the order in which they
// are wanted, and must be awaited in that order. After a failed read every call does nothing.
#ifndef HR_LM_EXPERT_CACHE_H
#define HR_LM_EXPERT_CACHE_H

#include "base/reader.h"
#include "lm/model.h"

typedef struct hr_expert_cache hr_expert_cache;

typedef enum {
    HR_READS_OVERLAPPED,
    HR_READS_UNGUESSED, // overlapped, but only once the router has fired
    HR_READS_BLOCKING,  // started when they are awaited, and all waited for
} hr_read_timing;

// Each use of an expert in a layer is one of the first three.
typedef struct {
    int64_t hits, right_guesses, misses;
    int64_t guesses, bytes; // that were read
    double wait_s;
} hr_expert_counts;

// The memory of one expert, and of all of them.
size_t hr_expert_slot_bytes(const hr_model *model);
int hr_expert_total(const hr_model *model);
// Where an expert lies in the weights. Returns its size.
size_t hr_expert_extent(const hr_model *model, int layer, int expert, size_t *offset);

size_t hr_expert_cache_bytes(const hr_model *model, int slots);
bool hr_expert_cache_open(hr_expert_cache **out, const hr_model *model, hr_reader *reader,
                          int slots, hr_read_timing timing, hr_error *err);
void hr_expert_cache_close(hr_expert_cache *cache);
bool hr_expert_cache_check(const hr_expert_cache *cache, hr_error *err);
// Since the last call.
hr_expert_counts hr_expert_cache_count(hr_expert_cache *cache);

void hr_expert_cache_want(hr_expert_cache *cache, int layer, const hr_routing *routing);
bool hr_expert_cache_takes_guesses(const hr_expert_cache *cache);
// What the next layer may want. The likeliest are read when the disk has time.
void hr_expert_cache_guess(hr_expert_cache *cache, int layer, const hr_routing *routing, int rows);

// Waits for the layer's next wanted expert below `end`, if there is one. Returns the number below
// which all are ready, and checked. Those stay until they are released.
int hr_expert_cache_await(hr_expert_cache *cache, hr_team *team, int layer, int end);
const uint8_t *hr_expert_cache_find(const hr_expert_cache *cache, int layer, int expert);
void hr_expert_cache_release(hr_expert_cache *cache);

#endif
