// The products between Winograd's transforms, in 16-bit integers. They are short, and their weights
// come from far away, so a panel serves all rows while the next is fetched.
#include "kernel/kernel.h"

#include <immintrin.h>

#define SPECIALISED static inline __attribute__((always_inline))

enum { TILE_ROWS = 6, LANES = 8, LINE = 64, AHEAD = 4096, STEPS = 4, GROUP = 4 };

// In assembly, since GCC copies and spills these sums.
SPECIALISED void add_words(__m256 sums[2], const char *pair, __m256 low, __m256 high) {
    __asm__("vpbroadcastd %2, %%ymm15\n\t"
            "vpmaddwd %3, %%ymm15, %%ymm14\n\t"
            "vpmaddwd %4, %%ymm15, %%ymm15\n\t"
            "vpaddd %%ymm14, %0, %0\n\t"
            "vpaddd %%ymm15, %1, %1"
            : "+x"(sums[0]), "+x"(sums[1])
            : "m"(*(const char(*)[4])pair), "x"(low), "x"(high)
            : "xmm14", "xmm15");
}

SPECIALISED void start_words(__m256 sums[2], const char *pair, __m256 low, __m256 high) {
    __asm__("vpbroadcastd %2, %%ymm15\n\t"
            "vpmaddwd %3, %%ymm15, %0\n\t"
            "vpmaddwd %4, %%ymm15, %1"
            : "=&x"(sums[0]), "=&x"(sums[1])
            : "m"(*(const char(*)[4])pair), "x"(low), "x"(high)
            : "xmm14", "xmm15");
}

SPECIALISED void add_steps(__m256 sums[TILE_ROWS][2], const char **a, const char **lower,
                           size_t a_row, const float **b, const char **next, size_t pace, int rows,
                           bool start) {
#pragma GCC unroll 4
    for (int step = 0; step < STEPS; step++, *b += HR_PANEL) {
        HR_PREFETCH(*next, HR_INTO_L1);
        *next += pace;
        __asm__("" : "+r"(*next));
        __m256 low = _mm256_loadu_ps(*b), high = _mm256_loadu_ps(*b + LANES);
#pragma GCC unroll 6
        for (int row = 0; row < rows; row++) {
            const char *pair = (row < 3 ? *a : *lower) + row % 3 * a_row + 4 * step;
            if (start && step == 0)
                start_words(sums[row], pair, low, high);
            else
                add_words(sums[row], pair, low, high);
        }
    }
    *a += 4 * STEPS;
    *lower += 4 * STEPS;
    __asm__("" : "+r"(*a), "+r"(*lower), "+r"(*b));
}

// Whole strips of `rows` rows against all panels. The first rows also fetch the weights,
// at an even pace. The empty assembly here and above keeps GCC from spilling offsets.
SPECIALISED void multiply_strips(const hr_winograd_product *job, int first, int strips, int rows) {
    const size_t a_row = job->in * sizeof(int16_t), c_row = job->out;
    const size_t pace = first > 0 ? 0 : (LINE + strips - 1) / strips;
    const float *panel = job->b, *const last = job->scales + first + strips * rows;
    for (size_t column = 0; column < c_row; column += HR_PANEL) {
        const char *a = (const char *)job->a + first * a_row, *next = (const char *)panel + AHEAD;
        const float *scales = job->scales + first, *b;
        float *c = job->c + first * c_row + column;
        do {
            const char *lower = a + 3 * a_row, *end = a + a_row;
            __m256 sums[TILE_ROWS][2];
            b = panel;
            add_steps(sums, &a, &lower, a_row, &b, &next, pace, rows, true);
            do
                add_steps(sums, &a, &lower, a_row, &b, &next, pace, rows, false);
            while (a < end);
            __m256 low = _mm256_loadu_ps(b), high = _mm256_loadu_ps(b + LANES);
#pragma GCC unroll 6
            for (int row = 0; row < rows; row++, c += c_row) {
                __m256 scale = _mm256_set1_ps(scales[row]);
                _mm256_storeu_ps(c, _mm256_cvtepi32_ps((__m256i)sums[row][0]) * low * scale);
                _mm256_storeu_ps(c + LANES,
                                 _mm256_cvtepi32_ps((__m256i)sums[row][1]) * high * scale);
                __asm__("" : "+r"(c));
            }
            a += (rows - 1) * a_row;
            scales += rows;
        } while (scales < last);
        panel = b + HR_PANEL;
    }
}

static void multiply_words_6x16_avx2(const hr_winograd_product *job) {
    int strips = job->rows / TILE_ROWS, first = strips * TILE_ROWS;
    if (strips > 0)
        multiply_strips(job, 0, strips, TILE_ROWS);
    if (job->rows - first >= 4) {
        multiply_strips(job, first, 1, 4);
        first += 4;
    }
    if (job->rows - first >= 2) {
        multiply_strips(job, first, 1, 2);
        first += 2;
    }
    if (first < job->rows)
        multiply_strips(job, first, 1, 1);
}

// Of four rows. Each is summed in the same order, wherever it stands.
SPECIALISED __m128 squares_of(const float *rows, size_t depth) {
    __m256 sums[GROUP] = {0};
    for (size_t k = 0; k < depth; k += HR_PANEL) {
#pragma GCC unroll 8
        for (int i = 0; i < 2 * GROUP; i++) {
            __m256 value = _mm256_loadu_ps(rows + i % GROUP * depth + k + i / GROUP * LANES);
            sums[i % GROUP] = _mm256_fmadd_ps(value, value, sums[i % GROUP]);
        }
    }
    __m256 upper = _mm256_unpacklo_ps(sums[0], sums[1]) + _mm256_unpackhi_ps(sums[0], sums[1]);
    __m256 lower = _mm256_unpacklo_ps(sums[2], sums[3]) + _mm256_unpackhi_ps(sums[2], sums[3]);
    __m256 halves = _mm256_shuffle_ps(upper, lower, 0x44) + _mm256_shuffle_ps(upper, lower, 0xee);
    return _mm256_castps256_ps128(halves) + _mm256_extractf128_ps(halves, 1);
}

static void round_rows_avx2(int16_t *words, float *scales, const float *in, int rows, int depth) {
    float *inverses = scales + (rows + GROUP - 1) / GROUP * GROUP;
    for (int row = 0; row < rows; row += GROUP) {
        // The floor is above any sum of squares that vanished.
        __m128 length = _mm_sqrt_ps(squares_of(in + (size_t)row * depth, depth) + 1e-32F);
        _mm_storeu_ps(scales + row, length * (1.0F / HR_WORD_LENGTH));
        _mm_storeu_ps(inverses + row, (float)HR_WORD_LENGTH / length);
    }
    for (int row = 0; row < rows; row++) {
        __m256 inverse = _mm256_set1_ps(inverses[row]);
        for (const float *end = in + depth; in < end; in += HR_PANEL, words += HR_PANEL) {
            __m256i low = _mm256_cvtps_epi32(_mm256_loadu_ps(in) * inverse);
            __m256i high = _mm256_cvtps_epi32(_mm256_loadu_ps(in + LANES) * inverse);
            _mm256_storeu_si256((__m256i *)words,
                                _mm256_permute4x64_epi64(_mm256_packs_epi32(low, high), 0xd8));
        }
    }
}

void hr_kernels_avx2_winograd_words(hr_kernel_set *set) {
    set->winograd.multiply_words = multiply_words_6x16_avx2;
    set->winograd.round_rows = round_rows_avx2;
}
