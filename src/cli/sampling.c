#include "cli/sampling.h"

bool hr_args_sampling(const hr_args *args, hr_sampling *sampling, hr_error *err) {
    int64_t top_k = 0;
    double top_p = 1;
    bool ok = hr_args_integer(args, "max-tokens", 1, 1 << 24, &sampling->max_tokens, err) &&
              hr_args_integer(args, "seed", 0, INT64_MAX, &sampling->seed, err) &&
              hr_args_real(args, "temperature", 0, 100, &sampling->temperature, err) &&
              hr_args_real(args, "top-p", 0, 1, &top_p, err) &&
              hr_args_integer(args, "top-k", 0, INT32_MAX, &top_k, err);
    sampling->cutoff = hr_cutoff_of((int)top_k, top_p);
    return ok;
}

bool hr_sampling_add(const hr_sampling *sampling, hr_engine *engine, hr_sequence **out,
                     hr_error *err) {
    if (!hr_engine_add(engine, (uint64_t)sampling->seed, (float)sampling->temperature, NULL, out,
                       err))
        return false;
    hr_sequence_set_options(*out, (hr_sequence_options){.cutoff = sampling->cutoff});
    return true;
}
