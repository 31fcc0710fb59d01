// Winograd's transforms in the compiler's portable vectors.
typedef float lanes __attribute__((vector_size(16)));

static inline lanes splat(float value) {
    return (lanes){value, value, value, value};
}

static inline lanes multiply_add(lanes a, lanes b, lanes c) {
    return a * b + c;
}

#include "kernel/winograd_lanes.h"

void hr_kernels_scalar_winograd(hr_kernel_set *set) {
    set->winograd = transforms;
}
