// Included before each file of a build in which SIMDe stands in for AVX-512, on a CPU with AVX2.
#ifndef HR_TESTS_KERNEL_EMULATED_AVX512_H
#define HR_TESTS_KERNEL_EMULATED_AVX512_H

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

// SIMDe 0.7 lacks these two.
static inline simde__m512 join_halves(__m256 low, __m256 high) {
    union {
        __m256 halves[2];
        simde__m512 whole;
    } joined = {{low, high}};
    return joined.whole;
}

static inline simde__m512 floats_from_halves(__m256i values) {
    return join_halves(_mm256_cvtph_ps(_mm256_castsi256_si128(values)),
                       _mm256_cvtph_ps(_mm256_extracti128_si256(values, 1)));
}

static inline simde__m512 floats_from_integers(simde__m512i values) {
    return join_halves(_mm256_cvtepi32_ps(simde_mm512_castsi512_si256(values)),
                       _mm256_cvtepi32_ps(simde_mm512_extracti64x4_epi64(values, 1)));
}

#undef _mm512_cvtph_ps
#undef _mm512_cvtepi32_ps
#define _mm512_cvtph_ps floats_from_halves
#define _mm512_cvtepi32_ps floats_from_integers

#endif
