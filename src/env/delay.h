// Simulated latency for a built-in environment's tools: log-normal, and drawn anew for each reply.
#ifndef HR_ENV_DELAY_H
#define HR_ENV_DELAY_H

#include "env/env.h"

typedef struct {
    double median_s, sigma;
    bool in_eval;
} hr_env_delay;

// Removes its own members from `options`.
bool hr_env_delay_read(hr_env_delay *delay, json_t *options, hr_error *err);
// In seconds, from `key` alone.
double hr_env_delay_draw(const hr_env_delay *delay, uint64_t key);

#endif
