// How fast this machine would decode one stream, from short measurements and without the weights.
#ifndef HR_ENGINE_ESTIMATE_H
#define HR_ENGINE_ESTIMATE_H

#include "lm/model.h"

typedef struct {
    double memory_rate;           // bytes of weights a second, through the kernels
    double disk_rate, disk_bytes; // the latter a token; 0 unless experts are on disk
    double tokens_per_s;          // with a short context
} hr_estimate;

// With model->disk, `slots` experts stay in memory, and all are taken to be equally likely.
bool hr_estimate_decode(hr_estimate *estimate, const hr_model *model, int slots, hr_team *team,
                        hr_error *err);

#endif
