// Products of 16-bit integers, and the rounding that feeds them.
#include "kernel/kernel.h"

#include <immintrin.h>

#define SPECIALISED static inline __attribute__((always_inline))

enum { TILE_ROWS = 6, LANES = 8 }; // 12 sums, 2 weights and 2 products fill the 16 registers

#define ADD_ROW(row, low, high)                                                                    \
    "vpbroadcastd " #row "*%c[stride](%[a]), %%ymm15\n\t"                                          \
    "vpmaddwd %%ymm12, %%ymm15, %%ymm14\n\t"                                                       \
    "vpmaddwd %%ymm13, %%ymm15, %%ymm15\n\t"                                                       \
    "vpaddd %%ymm14, %" #low ", %" #low "\n\t"                                                     \
    "vpaddd %%ymm15, %" #high ", %" #high "\n\t"

// Given intrinsics, GCC copies and spills these sums, which costs a quarter of the rate.
SPECIALISED void sum_strip(__m256i sums[TILE_ROWS][2], const void *a, const void *b, size_t pairs) {
    // clang-format off
    __asm__ volatile(
        ".irp sum, %0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11\n\t"
        "vpxor \\sum, \\sum, \\sum\n\t"
        ".endr\n\t"
        ".p2align 6\n"
        "1:\n\t"
        "vmovdqu (%[b]), %%ymm12\n\t"
        "vmovdqu 32(%[b]), %%ymm13\n\t"
        ADD_ROW(0, 0, 1) ADD_ROW(1, 2, 3) ADD_ROW(2, 4, 5)
        ADD_ROW(3, 6, 7) ADD_ROW(4, 8, 9) ADD_ROW(5, 10, 11)
        "add $4, %[a]\n\t"
        "add $64, %[b]\n\t"
        "dec %[pairs]\n\t"
        "jnz 1b"
        : "=x"(sums[0][0]), "=x"(sums[0][1]), "=x"(sums[1][0]), "=x"(sums[1][1]),
          "=x"(sums[2][0]), "=x"(sums[2][1]), "=x"(sums[3][0]), "=x"(sums[3][1]),
          "=x"(sums[4][0]), "=x"(sums[4][1]), "=x"(sums[5][0]), "=x"(sums[5][1]),
          [a] "+r"(a), [b] "+r"(b), [pairs] "+r"(pairs)
        : [stride] "i"(sizeof(hr_word_row))
        : "xmm12", "xmm13", "xmm14", "xmm15", "cc", "memory");
    // clang-format on
}

SPECIALISED void sum_row(__m256i sums[2], const hr_word_row *a, const hr_word_panel *b,
                         size_t pairs) {
    sums[0] = sums[1] = _mm256_setzero_si256();
    for (size_t pair = 0; pair < pairs; pair++) {
        int32_t inputs;
        memcpy(&inputs, a->values + 2 * pair, sizeof inputs);
        for (int half = 0; half < 2; half++) {
            __m256i weights = _mm256_loadu_si256((const __m256i *)b->values[pair][half * LANES]);
            sums[half] =
                _mm256_add_epi32(sums[half], _mm256_madd_epi16(weights, _mm256_set1_epi32(inputs)));
        }
    }
}

// Of a whole strip, or of one row.
SPECIALISED void gemm_tile(const hr_word_gemm *job, int first, int rows, int panel) {
    const hr_word_row *a = job->a + first;
    const hr_word_panel *b = job->b + panel;
    size_t pairs = (size_t)(job->depth + 1) / 2;
    __m256i sums[TILE_ROWS][2];
    for (int row = 0; row < rows; row++)
        HR_PREFETCH(job->c + (first + row) * job->c_row + panel * HR_PANEL, HR_INTO_L1);
    if (rows == TILE_ROWS)
        sum_strip(sums, a, b, pairs);
    else
        sum_row(sums[0], a, b, pairs);
#pragma GCC unroll 12
    for (int i = 0; i < 2 * rows; i++) {
        float *c = job->c + (first + i / 2) * job->c_row + panel * HR_PANEL + i % 2 * LANES;
        __m256 scaled = _mm256_mul_ps(_mm256_cvtepi32_ps(sums[i / 2][i % 2]),
                                      _mm256_loadu_ps(b->scales + i % 2 * LANES));
        _mm256_storeu_ps(
            c, _mm256_fmadd_ps(scaled, _mm256_set1_ps(a[i / 2].scale),
                               job->accumulate ? _mm256_loadu_ps(c) : _mm256_setzero_ps()));
    }
}

static void gemm_words_6x16_avx2(const hr_word_gemm *job) {
    int first = 0;
    for (; first + TILE_ROWS <= job->rows; first += TILE_ROWS)
        for (int panel = 0; panel < job->panels; panel++)
            gemm_tile(job, first, TILE_ROWS, panel);
    for (; first < job->rows; first++)
        for (int panel = 0; panel < job->panels; panel++)
            gemm_tile(job, first, 1, panel);
}

// Lanes that hold 16 values of a row or of a panel. A NaN counts as larger than any number.
SPECIALISED void find_largest(__m256i largest[2], const float *in, int steps) {
    largest[0] = largest[1] = _mm256_setzero_si256();
    for (int step = 0; step < steps; step++)
        for (int half = 0; half < 2; half++)
            largest[half] = _mm256_max_epi32(
                largest[half],
                _mm256_and_si256(_mm256_loadu_si256((const __m256i *)in + 2 * step + half),
                                 _mm256_set1_epi32(INT32_MAX)));
}

// As hr_word_unit.
SPECIALISED __m256 unit_of(__m256i largest) {
    __m256i exponent = _mm256_and_si256(largest, _mm256_set1_epi32(0x7f800000));
    exponent = _mm256_max_epi32(exponent, _mm256_set1_epi32(HR_WORD_LEAST_UNIT));
    return _mm256_castsi256_ps(exponent);
}

SPECIALISED void sum_squares(__m256 squares[2], const float *in, int steps, const __m256 units[2]) {
    __m256 inverses[2] = {_mm256_div_ps(_mm256_set1_ps(1), units[0]),
                          _mm256_div_ps(_mm256_set1_ps(1), units[1])};
    squares[0] = squares[1] = _mm256_set1_ps(0);
    for (int step = 0; step < steps; step++)
        for (int half = 0; half < 2; half++) {
            __m256 value =
                _mm256_mul_ps(_mm256_loadu_ps(in + step * HR_PANEL + half * LANES), inverses[half]);
            squares[half] = _mm256_fmadd_ps(value, value, squares[half]);
        }
}

// As hr_word_scale.
SPECIALISED __m256 scale_of(__m256 squares, __m256 unit) {
    __m256 length = _mm256_sqrt_ps(_mm256_max_ps(_mm256_set1_ps(1), squares));
    return _mm256_mul_ps(unit, _mm256_div_ps(length, _mm256_set1_ps(HR_WORD_LENGTH)));
}

SPECIALISED __m256i levels_of(const float *in, __m256 inverse) {
    return _mm256_cvtps_epi32(_mm256_mul_ps(_mm256_loadu_ps(in), inverse));
}

static void round_row_avx2(hr_word_row *out, const float *in, int depth) {
    int steps = (depth + HR_PANEL - 1) / HR_PANEL;
    float padded[HR_WORD_DEPTH];
    if (depth % HR_PANEL) {
        memset(padded + (steps - 1) * HR_PANEL, 0, HR_PANEL * sizeof *in);
        in = memcpy(padded, in, depth * sizeof *in);
    }
    __m256i largest[2];
    find_largest(largest, in, steps);
    __m256i top = _mm256_max_epi32(largest[0], largest[1]);
    top = _mm256_max_epi32(top, _mm256_permute4x64_epi64(top, 0x4e));
    top = _mm256_max_epi32(top, _mm256_shuffle_epi32(top, 0x4e));
    __m256 unit = unit_of(_mm256_max_epi32(top, _mm256_shuffle_epi32(top, 0xb1))), squares[2];
    sum_squares(squares, in, steps, (__m256[]){unit, unit});
    __m256 sum = _mm256_add_ps(squares[0], squares[1]);
    sum = _mm256_add_ps(sum, _mm256_permute2f128_ps(sum, sum, 1));
    sum = _mm256_add_ps(sum, _mm256_permute_ps(sum, 0x4e));
    __m256 scale = scale_of(_mm256_add_ps(sum, _mm256_permute_ps(sum, 0xb1)), unit);
    __m256 inverse = _mm256_div_ps(_mm256_set1_ps(1), scale);
    out->scale = _mm256_cvtss_f32(scale);
    for (int step = 0; step < steps; step++, in += HR_PANEL) {
        __m256i words = _mm256_packs_epi32(levels_of(in, inverse), levels_of(in + LANES, inverse));
        _mm256_storeu_si256((__m256i *)out->values + step, _mm256_permute4x64_epi64(words, 0xd8));
    }
}

static void round_panel_avx2(hr_word_panel *out, const float *in, int depth) {
    __m256i largest[2];
    find_largest(largest, in, depth);
    __m256 units[2] = {unit_of(largest[0]), unit_of(largest[1])}, squares[2];
    sum_squares(squares, in, depth, units);
    for (int half = 0; half < 2; half++) {
        __m256 scale = scale_of(squares[half], units[half]);
        __m256 inverse = _mm256_div_ps(_mm256_set1_ps(1), scale);
        _mm256_storeu_ps(out->scales + half * LANES, scale);
        for (int k = 0; k < depth; k += 2) {
            const float *column = in + k * HR_PANEL + half * LANES;
            __m256i odd =
                k + 1 < depth ? levels_of(column + HR_PANEL, inverse) : _mm256_setzero_si256();
            _mm256_storeu_si256(
                (__m256i *)out->values[k / 2][half * LANES],
                _mm256_blend_epi16(levels_of(column, inverse), _mm256_slli_epi32(odd, 16), 0xaa));
        }
    }
}

void hr_kernels_avx2_words(hr_kernel_set *set) {
    set->gemm_words = gemm_words_6x16_avx2;
    set->round_row = round_row_avx2;
    set->round_panel = round_panel_avx2;
    set->words_are_faster = true;
}
