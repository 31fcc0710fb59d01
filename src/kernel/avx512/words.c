// Products of 16-bit integers, by VNNI's dot product.
#include "kernel/kernel.h"

#include <immintrin.h>

#define SPECIALISED static inline __attribute__((always_inline))

enum { TILE_ROWS = 6, TILE_PANELS = 3 };

// As __m512i, whose lanes are wider, GCC copies and spills each sum at every step.
typedef int32_t whole_sums __attribute__((vector_size(64)));

SPECIALISED void gemm_tile(const hr_word_gemm *job, int first, int rows, int panel, int panels) {
    const hr_word_row *a = job->a + first;
    const hr_word_panel *b = job->b + panel;
    whole_sums sums[TILE_ROWS * TILE_PANELS] = {0};
    for (size_t pair = 0, pairs = (size_t)(job->depth + 1) / 2; pair < pairs; pair++) {
#pragma GCC unroll 18
        for (int i = 0; i < rows * panels; i++) {
            int32_t inputs;
            memcpy(&inputs, a[i / panels].values + 2 * pair, sizeof inputs);
            sums[i] = (whole_sums)_mm512_dpwssd_epi32(
                (__m512i)sums[i], _mm512_loadu_si512(b[i % panels].values[pair]),
                _mm512_set1_epi32(inputs));
        }
    }
#pragma GCC unroll 18
    for (int i = 0; i < rows * panels; i++) {
        float *c = job->c + (first + i / panels) * job->c_row + (panel + i % panels) * HR_PANEL;
        __m512 scaled = _mm512_mul_ps(_mm512_cvtepi32_ps((__m512i)sums[i]),
                                      _mm512_loadu_ps(b[i % panels].scales));
        _mm512_storeu_ps(
            c, _mm512_fmadd_ps(scaled, _mm512_set1_ps(a[i / panels].scale),
                               job->accumulate ? _mm512_loadu_ps(c) : _mm512_setzero_ps()));
    }
}

SPECIALISED void gemm_strip(const hr_word_gemm *job, int first, int rows) {
    int panel = 0;
    for (; panel + TILE_PANELS <= job->panels; panel += TILE_PANELS)
        gemm_tile(job, first, rows, panel, TILE_PANELS);
    if (panel + 2 == job->panels)
        gemm_tile(job, first, rows, panel, 2);
    else if (panel < job->panels)
        gemm_tile(job, first, rows, panel, 1);
}

static void gemm_words_6x48_avx512(const hr_word_gemm *job) {
    int first = 0;
    for (; first + TILE_ROWS <= job->rows; first += TILE_ROWS)
        gemm_strip(job, first, TILE_ROWS);
    for (; first < job->rows; first++)
        gemm_strip(job, first, 1);
}

void hr_kernels_avx512_words(hr_kernel_set *set) {
    set->gemm_words = gemm_words_6x48_avx512;
}
