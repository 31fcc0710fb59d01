// RUN/tensorboard/: an event file for each start of a learner. It only repeats other records, so a
// failure is logged, and ends the file but not the run.
#ifndef HR_RUN_EVENTS_H
#define HR_RUN_EVENTS_H

#include "base/file.h"
#include "base/json.h"

#include <stdatomic.h>

// Start from {0}.
typedef struct {
    hr_path path;
    int fd;
    bool opened;
    atomic_bool ended;
} hr_events;

// Tells readers to forget what earlier files have after `step`.
void hr_events_open(hr_events *events, const char *run, int64_t epoch, int64_t step);
// A scalar SECTION/NAME for each number among the figures. Safe from any thread.
void hr_events_add(hr_events *events, const char *section, int64_t step, const json_t *figures);
void hr_events_close(hr_events *events);

#endif
