// Seeded random numbers (SplitMix64). Keys make a draw independent of the order of other draws.
#ifndef HR_BASE_RANDOM_H
#define HR_BASE_RANDOM_H

#include <stdint.h>

typedef struct {
    uint64_t state;
} hr_random;

// A new seed that depends on both arguments and on their order.
uint64_t hr_random_key(uint64_t seed, uint64_t key);

uint64_t hr_random_next(hr_random *random);
// In [0, 1).
double hr_random_uniform(hr_random *random);
// Of mean 0 and deviation 1. It takes two draws.
double hr_random_normal(hr_random *random);
// In [low, high], both included.
int64_t hr_random_between(hr_random *random, int64_t low, int64_t high);

#endif
