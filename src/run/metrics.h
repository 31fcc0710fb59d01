// A run's figures for each step: a line of RUN/metrics.jsonl, and an event for TensorBoard.
#ifndef HR_RUN_METRICS_H
#define HR_RUN_METRICS_H

#include "run/events.h"
#include "run/journal.h"

// Start from {0}.
typedef struct {
    hr_journal journal;
    hr_events events;
} hr_metrics;

// Drops what came after `step`, where the run resumes. Close it even after a failure.
static inline bool hr_metrics_open(hr_metrics *metrics, const char *run, int64_t epoch,
                                   int64_t step, hr_error *err) {
    hr_events_open(&metrics->events, run, epoch, step);
    return hr_journal_open(&metrics->journal, hr_path_join(run, "metrics.jsonl").text, step, err);
}

static inline bool hr_metrics_append(hr_metrics *metrics, const json_t *line, hr_error *err) {
    if (!hr_journal_append(&metrics->journal, line, err))
        return false;
    hr_events_add(&metrics->events, "train", json_integer_value(json_object_get(line, "step")),
                  line);
    return true;
}

static inline void hr_metrics_close(hr_metrics *metrics) {
    hr_journal_close(&metrics->journal);
    hr_events_close(&metrics->events);
}

#endif
