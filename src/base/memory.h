// Planned memory. A layout function takes its buffers from an arena, and runs twice: on an empty
// arena to measure, and after hr_arena_allocate to hand out the real pointers.
#ifndef HR_BASE_MEMORY_H
#define HR_BASE_MEMORY_H

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

// Start from {0}.
typedef struct {
    uint8_t *base;
    size_t used, size;
} hr_arena;

// Zeroed and aligned to a cache line; NULL while measuring.
void *hr_arena_take(hr_arena *arena, size_t count, size_t item_size);
// A stretch that was handed out already, to be laid out in another way. It is not zeroed again.
hr_arena hr_arena_reuse(const hr_arena *arena, size_t start, size_t end);
// Maps what was measured, on huge pages where the system has them, and starts over.
// A page takes up memory only once it is touched.
bool hr_arena_allocate(hr_arena *arena, hr_error *err);
void hr_arena_free(hr_arena *arena);

// The bytes that this process has in memory, or 0 if the system does not tell.
size_t hr_memory_resident(void);
// The bytes that this process could still get without swapping, within its container's limit.
size_t hr_memory_available(void);

static inline double hr_gibibytes(size_t bytes) {
    return (double)bytes / (1 << 30);
}

static inline int hr_min(int a, int b) {
    return a < b ? a : b;
}

static inline int hr_max(int a, int b) {
    return a > b ? a : b;
}

static inline int hr_ceil_div(int value, int divisor) {
    return (value + divisor - 1) / divisor;
}

static inline int hr_round_up(int value, int multiple) {
    return hr_ceil_div(value, multiple) * multiple;
}

#endif
