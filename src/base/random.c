#include "base/random.h"

#include <math.h>

uint64_t hr_random_next(hr_random *random) {
    uint64_t z = random->state += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
}

uint64_t hr_random_key(uint64_t seed, uint64_t key) {
    hr_random random = {seed};
    random.state = hr_random_next(&random) ^ key;
    return hr_random_next(&random);
}

double hr_random_uniform(hr_random *random) {
    return (double)(hr_random_next(random) >> 11) * 0x1p-53;
}

double hr_random_normal(hr_random *random) {
    double radius = sqrt(-2 * log(1 - hr_random_uniform(random)));
    return radius * cos(2 * M_PI * hr_random_uniform(random));
}

int64_t hr_random_between(hr_random *random, int64_t low, int64_t high) {
    unsigned __int128 span = (unsigned __int128)((uint64_t)high - (uint64_t)low) + 1;
    return (int64_t)((uint64_t)low + (uint64_t)((hr_random_next(random) * span) >> 64));
}
