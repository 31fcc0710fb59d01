// RUN/metrics.jsonl: a line a step.
#ifndef HR_RUN_METRICS_H
#define HR_RUN_METRICS_H

#include "base/file.h"
#include "base/json.h"

typedef struct {
    hr_path path;
    int fd;
    size_t size; // of the whole lines
    hr_buf line;
} hr_metrics;

// Drops the lines after `step`, which a resumed run writes again. Close it even after a failure.
bool hr_metrics_open(hr_metrics *metrics, const char *run, int64_t step, hr_error *err);
bool hr_metrics_append(hr_metrics *metrics, const json_t *line, hr_error *err);
bool hr_metrics_sync(hr_metrics *metrics, hr_error *err);
void hr_metrics_close(hr_metrics *metrics);

#endif
