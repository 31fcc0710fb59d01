// The runs that a dashboard shows. No store stays open between two requests, so a run may be
// resumed, moved to a server or started anew meanwhile.
#ifndef HR_UI_RUNS_H
#define HR_UI_RUNS_H

#include "task/tasks.h"
#include "ui/series.h"

enum { HR_MOST_SHOWN_RUNS = 256 };

typedef struct {
    hr_path place; // as run/lookup.h takes it, so never to be shown
    hr_path name;  // unique
    hr_series metrics, timeline;
    json_t *failure; // its description until `retry_at`
    double retry_at;
} hr_shown_run;

// Start from {0}. A run keeps its place in `items`.
typedef struct {
    hr_shown_run *items;
    size_t count, capacity;
    const char *parents[HR_MOST_SHOWN_RUNS];
    size_t parent_count;
} hr_shown_runs;

// A run, or a folder that has runs or will. `place` must outlive them.
bool hr_shown_runs_add(hr_shown_runs *runs, const char *place, hr_error *err);
// Adds the runs that have begun in those folders.
void hr_shown_runs_look_again(hr_shown_runs *runs);
void hr_shown_runs_free(hr_shown_runs *runs);

// `name`; `task`, `kind` and `has_folder` if they are known; and `error`, or else `status` and the
// learner's `pace`. The caller owns it.
json_t *hr_shown_run_describe(hr_shown_run *run);
json_t *hr_shown_runs_describe(hr_shown_runs *runs);

#endif
