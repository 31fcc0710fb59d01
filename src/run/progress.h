// The view of a run on standard error: a line that is redrawn on a terminal, and a line a step
// when piped, or every few seconds for the short steps of a window. Safe from any thread.
#ifndef HR_RUN_PROGRESS_H
#define HR_RUN_PROGRESS_H

#include "run/checkpoint.h"
#include "run/config.h"

#include <pthread.h>

typedef struct {
    const hr_run_config *config;
    pthread_mutex_t lock;
    hr_run_position position;
    double position_at, kept_at;
    int64_t steps_seen;
    // Smoothed over a few steps. NaN until known.
    double reward, success_rate, loss, busy_s, tokens, step_s;
} hr_progress;

void hr_progress_open(hr_progress *progress, const hr_run_config *config, hr_run_position position);
void hr_progress_close(hr_progress *progress);
// With the step's line of metrics.
void hr_progress_step(hr_progress *progress, hr_run_position position, const json_t *metrics);
void hr_progress_redraw(hr_progress *progress, int64_t episodes);

#endif
