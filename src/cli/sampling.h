// The flags that say how `generate` and `chat` sample.
#ifndef HR_CLI_SAMPLING_H
#define HR_CLI_SAMPLING_H

#include "cli/cli.h"
#include "engine/engine.h"

#define HR_FLAG_TOP_P                                                                              \
    { "top-p", "P", "sample among the likeliest tokens that add up to P (default: 1)" }
#define HR_FLAG_TOP_K                                                                              \
    { "top-k", "K", "sample among the K likeliest tokens (default: 0, which is all)" }

typedef struct {
    int64_t max_tokens, seed;
    double temperature;
    hr_cutoff cutoff;
} hr_sampling;

// Overwrites the members whose flags were given.
bool hr_args_sampling(const hr_args *args, hr_sampling *sampling, hr_error *err);
// Adds a sequence that samples so.
bool hr_sampling_add(const hr_sampling *sampling, hr_engine *engine, hr_sequence **out,
                     hr_error *err);

#endif
