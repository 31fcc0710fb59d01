// The statistics of an audit.
#ifndef HR_RUN_AUDIT_FIT_H
#define HR_RUN_AUDIT_FIT_H

#include "run/probe.h"

// Start from {0}, and free `values`.
typedef struct {
    double *values;
    size_t count, capacity;
} hr_samples;

bool hr_samples_add(hr_samples *samples, double value, hr_error *err);
// Sorts the values, of which there is at least one.
double hr_quantile(double *values, size_t count, double share);

// A step of the actor costs a fixed time, for reading the weights, and more for each episode in it.
typedef struct {
    double step_s;
    double *work_before; // for each step and one more: what an episode in all earlier ones added
} hr_actor_costs;

// The caller frees `work_before`. False if memory ran out.
bool hr_fit_actor_costs(const hr_probe *probe, hr_actor_costs *costs);

// Sums over requests, of how many others were open when each was sent and of its latency.
// Start from {0}.
typedef struct {
    double count, ahead, latency, ahead_squares, latency_squares, products;
} hr_latency_sums;

void hr_latency_sums_add(hr_latency_sums *sums, double ahead, double latency_s);
// Whether the requests in `part` waited for each other, by enough to explain most of the latency
// of `all`. If so it sets *unqueued_s, the latency with none ahead.
bool hr_fit_queue(const hr_latency_sums *part, const hr_latency_sums *all, double *unqueued_s);

#endif
