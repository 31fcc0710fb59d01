// A model made ready to run, with its adapter and threads: what commands and the library hold.
#ifndef HR_LM_RUNTIME_H
#define HR_LM_RUNTIME_H

#include "lm/adapter.h"
#include "lm/disk.h"

#define HR_NOT_FINITE "the model's output is not finite; its weights or adapter are damaged"

typedef struct {
    hr_pool *pool;
    hr_team *team;
    hr_model *model;
    hr_disk *disk;       // under a cap on memory
    hr_adapter *adapter; // may be NULL
    int rank;            // 0 without an adapter
} hr_runtime;

// Only the pool and the model's layout. A `cap` of 0 is none. Close it even after a failure.
bool hr_runtime_lay_out(hr_runtime *runtime, const char *name, hr_type type, int threads,
                        size_t cap, hr_error *err);
// `adapter` is a PEFT folder, or NULL. Under a cap, the weights wait for hr_runtime_fit.
bool hr_runtime_load(hr_runtime *runtime, const char *adapter, hr_error *err);
// Before the model is run, and whatever it needs is made: that takes `bytes`, which count against
// the cap. `advice` tells how to need fewer.
bool hr_runtime_fit(const hr_runtime *runtime, size_t bytes, const char *advice, hr_error *err);
void hr_runtime_close(hr_runtime *runtime);

#endif
