// What the actors have delivered since the last step, as figures. The batch's own rewards would
// leave out the groups that all succeeded or all failed.
#ifndef HR_RUN_DELIVERIES_H
#define HR_RUN_DELIVERIES_H

#include "run/task.h"

// Start from {0}.
typedef struct {
    const hr_task *task;
    hr_store_summary last;
    hr_named_sums last_named, spare;
} hr_deliveries;

// Counts from now, so call it before the actors get weights.
bool hr_deliveries_open(hr_deliveries *deliveries, const hr_task *task, hr_store *store,
                        hr_error *err);
// Adds to the metrics of a step that took `interval_s`.
bool hr_deliveries_measure(hr_deliveries *deliveries, hr_store *store, json_t *metrics,
                           double interval_s, hr_error *err);
void hr_deliveries_close(hr_deliveries *deliveries);

#endif
