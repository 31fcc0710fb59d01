// Winograd's transforms on 8 channels at once.
#include <immintrin.h>

typedef float lanes __attribute__((vector_size(32)));

static inline lanes splat(float value) {
    return _mm256_set1_ps(value);
}

static inline lanes multiply_add(lanes a, lanes b, lanes c) {
    return _mm256_fmadd_ps(a, b, c);
}

#include "kernel/winograd_lanes.h"

void hr_kernels_avx2_winograd(hr_kernel_set *set) {
    set->winograd = transforms;
}
