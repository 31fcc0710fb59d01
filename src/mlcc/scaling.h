// How a job's progress scales its windows. The BPF programs and the simulator both compile this, so
// it has only unsigned integers, with HR_MLCC_ONE for 1.
#ifndef HR_MLCC_SCALING_H
#define HR_MLCC_SCALING_H

#include <stdint.h>

enum { HR_MLCC_ONE = 1024 };

// From one percentage to another.
static inline uint32_t hr_mlcc_line(uint32_t progress, uint32_t at_start, uint32_t at_end) {
    return (at_start * (HR_MLCC_ONE - progress) + at_end * progress) / 100;
}

// The factor on the base algorithm's growth.
static inline uint32_t hr_mlcc_increase(uint32_t progress) {
    return hr_mlcc_line(progress, 5, 200);
}

// The share of its window that a socket keeps at a loss. It stays below 1, so no loss grows one.
static inline uint32_t hr_mlcc_kept(uint32_t progress) {
    return hr_mlcc_line(progress, 15, 85);
}

#endif
