// A replay window: the newest samples of the groups that were admitted. Each sample that enters
// earns learn.reuse draws, and a step admits no more groups than pay for its own.
#ifndef HR_RUN_WINDOW_H
#define HR_RUN_WINDOW_H

#include "run/checkpoint.h"
#include "run/task.h"

typedef struct {
    const hr_run_config *config;
    void *task;
    size_t sample_size;
    hr_window_mark mark;
    int64_t held;     // samples that entered since this process began
    uint8_t *samples; // a ring of learn.window
    int64_t *steps;   // that admitted each
    hr_draw *draws;
    hr_arena arena;
    hr_stored_group group;
    hr_buf unpacked;
    int64_t damaged;
} hr_window;

// Returns the memory that it needs. Close it even if it is never loaded.
size_t hr_window_open(hr_window *window, const hr_run_config *config, void *task);
// Fills it as it was at the position, to which the store must have been rolled back.
bool hr_window_load(hr_window *window, hr_store *store, hr_run_position position, hr_error *err);
void hr_window_close(hr_window *window);

// Admits what `step` needs if that much is waiting, and then sets *ready. Never waits.
bool hr_window_admit(hr_window *window, hr_store *store, int64_t step, bool *ready, hr_error *err);
// A batch, which lasts until the next call. It follows from the seed, the mark and the samples.
const hr_draw *hr_window_draw(hr_window *window);
// How many samples can be drawn.
int64_t hr_window_size(const hr_window *window);

// Whether actors are so far ahead that they should pause.
bool hr_window_is_behind(const hr_run_config *config, hr_store_backlog backlog);

#endif
