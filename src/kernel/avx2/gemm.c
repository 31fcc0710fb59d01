// Products with float tiles, and the unpacking and transposing that feed them.
#include "kernel/kernel.h"

#include <immintrin.h>

// Inlined with constant arguments, so that each use becomes its own kernel with sums in registers.
#define SPECIALISED static inline __attribute__((always_inline))

enum { TILE_ROWS = 6 }; // 12 sums, 2 weights and an input fill the 16 registers
enum { STREAMS = 4 };

SPECIALISED void load_column(const void *column, hr_type type, __m256 *low, __m256 *high) {
    if (type == HR_F32) {
        *low = _mm256_loadu_ps(column);
        *high = _mm256_loadu_ps((const float *)column + 8);
    } else if (type == HR_F16) {
        *low = _mm256_cvtph_ps(_mm_loadu_si128(column));
        *high = _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)column + 1));
    } else {
        __m256i pairs = _mm256_loadu_si256(column);
        *low = _mm256_castsi256_ps(_mm256_slli_epi32(pairs, 16));
        *high = _mm256_castsi256_ps(_mm256_and_si256(pairs, _mm256_set1_epi32(-65536)));
    }
}

SPECIALISED void gemm_tile(const hr_gemm *job, const float *a, const uint8_t *b, float *c, int rows,
                           hr_type type) {
    const size_t a_row = job->a_row, a_step = job->a_step, b_step = job->b_step, c_row = job->c_row;
    const ptrdiff_t b_next = job->b_next;
    __m256 sums[TILE_ROWS][2];
#pragma GCC unroll 12
    for (int i = 0; i < 2 * rows; i++)
        sums[i / 2][i % 2] =
            job->accumulate ? _mm256_loadu_ps(c + i / 2 * c_row + i % 2 * 8) : _mm256_setzero_ps();
#pragma GCC unroll 2
    for (int k = job->depth; k > 0; k--, a += a_step, b += b_step) {
        __m256 low, high;
        if (type == HR_F16)
            HR_PREFETCH(b + b_next, HR_INTO_L2);
        load_column(b, type, &low, &high);
#pragma GCC unroll 6
        for (int row = 0; row < rows; row++) {
            __m256 input = _mm256_set1_ps(a[row * a_row]);
            sums[row][0] = _mm256_fmadd_ps(input, low, sums[row][0]);
            sums[row][1] = _mm256_fmadd_ps(input, high, sums[row][1]);
        }
    }
#pragma GCC unroll 12
    for (int i = 0; i < 2 * rows; i++)
        _mm256_storeu_ps(c + i / 2 * c_row + i % 2 * 8, sums[i / 2][i % 2]);
}

SPECIALISED void gemm_strip(const hr_gemm *job, int first, int rows, hr_type type) {
    for (int panel = 0; panel < job->panels; panel++)
        gemm_tile(job, job->a + first * job->a_row, (const uint8_t *)job->b + panel * job->b_panel,
                  job->c + first * job->c_row + panel * job->c_panel, rows, type);
}

// One row against four far-apart panels at once, which gives the sums enough to do and memory
// several streams to deliver. Returns how many panels it did.
SPECIALISED int gemm_streams(const hr_gemm *job, hr_type type) {
    const int stream_panels = job->panels / STREAMS;
    const size_t a_step = job->a_step, b_step = job->b_step;
    const size_t b_gap = stream_panels * job->b_panel, c_gap = stream_panels * job->c_panel;
    for (int panel = 0; panel < stream_panels; panel++) {
        const uint8_t *b = (const uint8_t *)job->b + panel * job->b_panel;
        float *c = job->c + panel * job->c_panel;
        __m256 sums[STREAMS][2];
#pragma GCC unroll 8
        for (int i = 0; i < 2 * STREAMS; i++)
            sums[i / 2][i % 2] = job->accumulate ? _mm256_loadu_ps(c + i / 2 * c_gap + i % 2 * 8)
                                                 : _mm256_setzero_ps();
        for (int k = 0; k < job->depth; k++, b += b_step) {
            __m256 input = _mm256_set1_ps(job->a[k * a_step]), low, high;
#pragma GCC unroll 4
            for (int stream = 0; stream < STREAMS; stream++) {
                load_column(b + stream * b_gap, type, &low, &high);
                sums[stream][0] = _mm256_fmadd_ps(input, low, sums[stream][0]);
                sums[stream][1] = _mm256_fmadd_ps(input, high, sums[stream][1]);
            }
        }
#pragma GCC unroll 8
        for (int i = 0; i < 2 * STREAMS; i++)
            _mm256_storeu_ps(c + i / 2 * c_gap + i % 2 * 8, sums[i / 2][i % 2]);
    }
    return STREAMS * stream_panels;
}

SPECIALISED void gemm(const hr_gemm *job, hr_type type) {
    if (job->rows == 1) {
        for (int panel = gemm_streams(job, type); panel < job->panels; panel++)
            gemm_tile(job, job->a, (const uint8_t *)job->b + panel * job->b_panel,
                      job->c + panel * job->c_panel, 1, type);
        return;
    }
    for (int first = 0, rows; first < job->rows; first += rows) {
        // Fewer than four rows cannot hide the latency of the sums, so 7 to 9 are split evenly.
        int left = job->rows - first;
        rows = left <= TILE_ROWS ? left : left < 10 ? (left + 1) / 2 : TILE_ROWS;
        if (rows == 6)
            gemm_strip(job, first, 6, type);
        else if (rows == 5)
            gemm_strip(job, first, 5, type);
        else if (rows == 4)
            gemm_strip(job, first, 4, type);
        else if (rows == 3)
            gemm_strip(job, first, 3, type);
        else
            gemm_strip(job, first, 2, type);
    }
}

static void gemm_f32_6x16_avx2(const hr_gemm *job) {
    gemm(job, HR_F32);
}

static void gemm_f16_6x16_avx2(const hr_gemm *job) {
    gemm(job, HR_F16);
}

static void gemm_bf16_6x16_avx2(const hr_gemm *job) {
    gemm(job, HR_BF16);
}

SPECIALISED void unpack(float *out, const uint16_t *panel, int cols, hr_type type) {
    for (int col = 0; col < cols; col++) {
        __m256 low, high;
        load_column(panel + col * HR_PANEL, type, &low, &high);
        _mm256_storeu_ps(out + col * HR_PANEL, low);
        _mm256_storeu_ps(out + col * HR_PANEL + 8, high);
    }
}

static void unpack_f16_avx2(float *out, const void *panel, int cols) {
    unpack(out, panel, cols, HR_F16);
}

static void unpack_bf16_avx2(float *out, const void *panel, int cols) {
    unpack(out, panel, cols, HR_BF16);
}

// Takes 8 rows of 4 to 4 rows of 8. The loads do the step that crosses lanes.
static inline void transpose_8x4(float *out, const float *in) {
    __m256 rows[4];
    for (int i = 0; i < 4; i++)
        rows[i] = _mm256_loadu2_m128(in + (i + 4) * HR_PANEL, in + i * HR_PANEL);
    __m256 low01 = _mm256_unpacklo_ps(rows[0], rows[1]);
    __m256 high01 = _mm256_unpackhi_ps(rows[0], rows[1]);
    __m256 low23 = _mm256_unpacklo_ps(rows[2], rows[3]);
    __m256 high23 = _mm256_unpackhi_ps(rows[2], rows[3]);
    _mm256_storeu_ps(out, _mm256_shuffle_ps(low01, low23, 0x44));
    _mm256_storeu_ps(out + HR_PANEL, _mm256_shuffle_ps(low01, low23, 0xee));
    _mm256_storeu_ps(out + 2 * HR_PANEL, _mm256_shuffle_ps(high01, high23, 0x44));
    _mm256_storeu_ps(out + 3 * HR_PANEL, _mm256_shuffle_ps(high01, high23, 0xee));
}

static void transpose_16x16_avx2(float *out, const float *in) {
    for (int col = 0; col < HR_PANEL; col += 4)
        for (int row = 0; row < HR_PANEL; row += 8)
            transpose_8x4(out + col * HR_PANEL + row, in + row * HR_PANEL + col);
}

void hr_kernels_avx2_gemm(hr_kernel_set *set) {
    set->gemm[HR_F32] = gemm_f32_6x16_avx2;
    set->gemm[HR_F16] = gemm_f16_6x16_avx2;
    set->gemm[HR_BF16] = gemm_bf16_6x16_avx2;
    set->unpack[HR_F16] = unpack_f16_avx2;
    set->unpack[HR_BF16] = unpack_bf16_avx2;
    set->transpose = transpose_16x16_avx2;
}
