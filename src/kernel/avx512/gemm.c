// Products with float tiles. A panel's column is one register, so a tile spans several panels.
#include "kernel/kernel.h"

#include <immintrin.h>

#define SPECIALISED static inline __attribute__((always_inline))

enum { TILE_ROWS = 6, TILE_PANELS = 4 }; // 24 sums, 4 weights and an input, of 32 registers

SPECIALISED __m512 load_column(const void *column, hr_type type) {
    if (type == HR_F32)
        return _mm512_loadu_ps(column);
    __m256i narrow = _mm256_loadu_si256(column);
    if (type == HR_F16)
        return _mm512_cvtph_ps(narrow);
    // One shuffle moves the even values to the tops of the first 8 floats, and the odd ones to
    // the tops of the rest. An index of 0x80 gives a zero.
    const __m512i places =
        _mm512_set_epi32(0x0f0e8080, 0x0b0a8080, 0x07068080, 0x03028080, 0x0f0e8080, 0x0b0a8080,
                         0x07068080, 0x03028080, 0x0d0c8080, 0x09088080, 0x05048080, 0x01008080,
                         0x0d0c8080, 0x09088080, 0x05048080, 0x01008080);
    return _mm512_castsi512_ps(_mm512_shuffle_epi8(_mm512_broadcast_i64x4(narrow), places));
}

SPECIALISED void gemm_tile(const hr_gemm *job, const float *a, const uint8_t *b, float *c, int rows,
                           int panels, hr_type type) {
    const size_t a_row = job->a_row, a_step = job->a_step, b_panel = job->b_panel;
    const size_t b_step = job->b_step, c_row = job->c_row, c_panel = job->c_panel;
    const ptrdiff_t b_next = job->b_next;
    __m512 sums[TILE_ROWS * TILE_PANELS];
#pragma GCC unroll 24
    for (int i = 0; i < rows * panels; i++)
        sums[i] = job->accumulate ? _mm512_loadu_ps(c + i / panels * c_row + i % panels * c_panel)
                                  : _mm512_setzero_ps();
    for (int k = job->depth; k > 0; k--, a += a_step, b += b_step) {
#pragma GCC unroll 4
        for (int i = 0; i < panels; i++)
            if (type == HR_F16)
                HR_PREFETCH(b + b_next + i * b_panel, HR_INTO_L2);
        __m512 columns[TILE_PANELS];
#pragma GCC unroll 4
        for (int panel = 0; panel < panels; panel++)
            columns[panel] = load_column(b + panel * b_panel, type);
#pragma GCC unroll 24
        for (int i = 0; i < rows * panels; i++)
            sums[i] = _mm512_fmadd_ps(_mm512_set1_ps(a[i / panels * a_row]), columns[i % panels],
                                      sums[i]);
    }
#pragma GCC unroll 24
    for (int i = 0; i < rows * panels; i++)
        _mm512_storeu_ps(c + i / panels * c_row + i % panels * c_panel, sums[i]);
}

// A narrow tile cannot hide the latency of its sums, so the last two share what is left evenly.
static inline int next_size(int left, int most) {
    return left <= most ? left : left < 2 * most ? (left + 1) / 2 : most;
}

SPECIALISED void gemm_strip(const hr_gemm *job, int first, int rows, hr_type type) {
    const float *a = job->a + first * job->a_row;
    for (int panel = 0, panels; panel < job->panels; panel += panels) {
        const uint8_t *b = (const uint8_t *)job->b + panel * job->b_panel;
        float *c = job->c + first * job->c_row + panel * job->c_panel;
        panels = next_size(job->panels - panel, TILE_PANELS);
        if (panels == 4)
            gemm_tile(job, a, b, c, rows, 4, type);
        else if (panels == 3)
            gemm_tile(job, a, b, c, rows, 3, type);
        else if (panels == 2)
            gemm_tile(job, a, b, c, rows, 2, type);
        else
            gemm_tile(job, a, b, c, rows, 1, type);
    }
}

SPECIALISED void gemm(const hr_gemm *job, hr_type type) {
    for (int first = 0, rows; first < job->rows; first += rows) {
        rows = next_size(job->rows - first, TILE_ROWS);
        if (rows == 6)
            gemm_strip(job, first, 6, type);
        else if (rows == 5)
            gemm_strip(job, first, 5, type);
        else if (rows == 4)
            gemm_strip(job, first, 4, type);
        else if (rows == 3)
            gemm_strip(job, first, 3, type);
        else if (rows == 2)
            gemm_strip(job, first, 2, type);
        else
            gemm_strip(job, first, 1, type);
    }
}

static void gemm_f32_6x64_avx512(const hr_gemm *job) {
    gemm(job, HR_F32);
}

static void gemm_f16_6x64_avx512(const hr_gemm *job) {
    gemm(job, HR_F16);
}

static void gemm_bf16_6x64_avx512(const hr_gemm *job) {
    gemm(job, HR_BF16);
}

void hr_kernels_avx512_gemm(hr_kernel_set *set) {
    set->gemm[HR_F32] = gemm_f32_6x64_avx512;
    set->gemm[HR_F16] = gemm_f16_6x64_avx512;
    set->gemm[HR_BF16] = gemm_bf16_6x64_avx512;
}
