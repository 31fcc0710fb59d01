// RUN/timeline.jsonl: what the learner, the actors and their tools were doing, about once a second.
// A thread of its own reads the store and writes. Nothing depends on it, so a sample that fails is
// left out.
#ifndef HR_RUN_TIMELINE_H
#define HR_RUN_TIMELINE_H

#include "run/checkpoint.h"
#include "run/chore.h"
#include "run/config.h"
#include "run/journal.h"
#include "run/load.h"

enum { HR_TIMELINE_FORMAT = 1 };

// Of the learner's process.
typedef struct {
    int64_t step; // the last that is done
    double busy, storing, evaluating;
} hr_moment;

// Start from {0}.
typedef struct {
    const hr_run_config *config;
    hr_chore chore;
    hr_journal journal;
    hr_store *store;
    // The caller's own, where the sums are weighted by seconds.
    hr_moment sums;
    double summed_s, elapsed_s;
    // What the chore writes, and when that was.
    hr_moment mean;
    double mean_at;
} hr_timeline;

// Drops what came after the position. Close it even after a failure.
bool hr_timeline_open(hr_timeline *timeline, const hr_run_config *config, hr_run_position position,
                      hr_error *err);
// For one thread, many times a second. Never waits.
void hr_timeline_note(hr_timeline *timeline, hr_moment moment, double seconds);
void hr_timeline_close(hr_timeline *timeline);

#endif
