// Keeps a learner that was replaced out of the run's folders. Each changes them only through
// staging folders of its own, which it makes once, and its successor takes those away.
#ifndef HR_RUN_FENCE_H
#define HR_RUN_FENCE_H

#include "base/staging.h"
#include "run/config.h"

// Workers that have a staging folder. Start from {0}, and free `workers`.
typedef struct {
    uint64_t *workers;
    size_t count, capacity;
} hr_writers;

typedef struct {
    hr_path folder, prefix, staging;
    hr_writers earlier;
} hr_fenced_folder;

// Start from {0}. A process has one at a time.
typedef struct {
    hr_fenced_folder folders[HR_MAX_STAGED]; // the run's is the first
    size_t count;
} hr_fence;

// With the lease: makes the staging folders, and lists those of others. Lower it even after a
// failure.
bool hr_fence_raise(hr_fence *fence, const hr_run_config *config, hr_error *err);
// Takes the listed ones away. Renew the lease between the two calls: that proves that none of them
// is a successor's, made while this process was frozen.
bool hr_fence_evict(const hr_fence *fence, hr_error *err);
// Whether a successor has taken the staging folder away. Safe from any thread.
bool hr_fence_is_taken(const hr_fence *fence);
// Once no other thread writes.
void hr_fence_lower(hr_fence *fence);

// The learners that are at work in a run folder, or died at it.
bool hr_fence_list_writers(const char *run, hr_writers *writers, hr_error *err);
// Whether one of them is alive, by the locks.
bool hr_fence_has_live_writer(const char *run);

#endif
