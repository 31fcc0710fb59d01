// A .tiles model within a cap on the process's memory. All but its experts is read once, and those
// share a cache that gets whatever the cap leaves.
#ifndef HR_LM_DISK_H
#define HR_LM_DISK_H

#include "lm/expert_cache.h"

typedef struct hr_disk hr_disk;

// In place of hr_model_load, and before any pass is planned. It reads nothing yet.
bool hr_disk_open(hr_disk **out, hr_model *model, size_t cap, hr_error *err);
void hr_disk_close(hr_disk *disk);

// How many experts fit beside what the process holds now, and `more_bytes` that it is about to
// take. A cap that is too small is refused. `advice` tells how to need less, or is NULL.
bool hr_disk_plan(const hr_disk *disk, size_t more_bytes, const char *advice, int *slots,
                  hr_error *err);
// Makes the model ready with an empty cache of that size. It may be called again between passes.
bool hr_disk_load(hr_disk *disk, size_t more_bytes, const char *advice, hr_team *team,
                  hr_error *err);

// As hr_stage_memory's weights, without the experts.
const uint8_t *hr_disk_stage(const hr_disk *disk, int stage);
hr_expert_cache *hr_disk_cache(const hr_disk *disk);
hr_reader *hr_disk_reader(const hr_disk *disk);
size_t hr_disk_cap(const hr_disk *disk);
int hr_disk_slots(const hr_disk *disk);

#endif
