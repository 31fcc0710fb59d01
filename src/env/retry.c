#include "env/retry.h"

#include "base/random.h"

#include <math.h>

static const double first_pause_s = 0.1, longest_pause_s = 5;

double hr_retry_pause(int failures, uint64_t key) {
    hr_random random = {hr_random_key(key, (uint64_t)failures)};
    double pause = fmin(first_pause_s * exp2(failures - 1), longest_pause_s);
    return pause * (1 - hr_random_uniform(&random) / 2);
}
