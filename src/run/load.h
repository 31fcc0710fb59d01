// Means of workers' loads.
#ifndef HR_RUN_LOAD_H
#define HR_RUN_LOAD_H

#include "base/json.h"
#include "store/store.h"

// Start from {0}.
typedef struct {
    hr_load sum;
    double weight;
} hr_load_sums;

void hr_load_add(hr_load_sums *sums, hr_load load, double weight);
// All 0 if nothing was added.
hr_load hr_load_mean(const hr_load_sums *sums);
// The caller owns it.
json_t *hr_load_describe(hr_load load);
// To three decimals, which is all that a load means.
json_t *hr_load_figure(double value);

#endif
