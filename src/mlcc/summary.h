// What the lab and the simulator report of their jobs' iterations.
#ifndef HR_MLCC_SUMMARY_H
#define HR_MLCC_SUMMARY_H

#include "base/json.h"

// It sends, and then computes until the next one starts. In seconds.
typedef struct {
    double start, sent, end;
    double alone; // how long it would have taken with the network to itself
} hr_iteration;

// All but the last are about the second half of each job's iterations.
typedef struct {
    double mean_s, p99_s;
    double slowdown; // against alone
    // The iteration, from 1, from which each five in a row are within 5% of alone; or 0.
    int settled_at;
} hr_summary;

// `iterations` is [jobs][count].
bool hr_summarize(hr_summary *out, const hr_iteration *iterations, int jobs, int count,
                  hr_error *err);
json_t *hr_summary_describe(const hr_summary *summary);

#endif
