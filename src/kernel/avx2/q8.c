// Products with q8 tiles. Weights are widened to 16 bits: the byte multiply saturates unless
// signs are moved first, and that takes three multiplier slots where this takes two.
#include "kernel/kernel.h"

#include <immintrin.h>
#include <math.h>

#define SPECIALISED static inline __attribute__((always_inline))

enum { TILE_ROWS = 4 };

// The empty statement stops the compiler from regrouping the sums, which would spill them.
SPECIALISED __m256i add_product(__m256i sum, __m256i weights, __m256i inputs) {
    sum = _mm256_add_epi32(sum, _mm256_madd_epi16(weights, inputs));
    __asm__("" : "+x"(sum));
    return sum;
}

SPECIALISED __m256i broadcast_pair(const int16_t *pair) {
    int32_t both;
    memcpy(&both, pair, sizeof both);
    return _mm256_set1_epi32(both);
}

// A byte is widened by leaving it in the top of its word, so the sums are 256 times too large.
SPECIALISED void sum_block(__m256i sums[TILE_ROWS][2], const hr_input_block *a, size_t a_row,
                           const hr_q8_block *b, int rows) {
    const __m256i top_bytes = _mm256_set1_epi16(-256);
#pragma GCC unroll 8
    for (int quad = 0; quad < HR_BLOCK / 4; quad++) {
        __m256i low = _mm256_loadu_si256((const __m256i *)b->values[quad][0]);
        __m256i high = _mm256_loadu_si256((const __m256i *)b->values[quad][8]);
#pragma GCC unroll 2
        for (int odd = 0; odd < 2; odd++) {
            __m256i wide_low = odd ? _mm256_and_si256(low, top_bytes) : _mm256_slli_epi16(low, 8);
            __m256i wide_high =
                odd ? _mm256_and_si256(high, top_bytes) : _mm256_slli_epi16(high, 8);
#pragma GCC unroll 4
            for (int row = 0; row < rows; row++) {
                __m256i inputs = broadcast_pair(a[row * a_row].values + 4 * quad + 2 * odd);
                sums[row][0] = add_product(sums[row][0], wide_low, inputs);
                sums[row][1] = add_product(sums[row][1], wide_high, inputs);
            }
        }
    }
}

SPECIALISED void gemm_tile(const hr_gemm_q8 *job, const hr_input_block *a, const hr_q8_block *b,
                           float *c, int rows, const char *ahead, int lines_ahead) {
    const size_t blocks = (size_t)job->blocks, c_row = job->c_row;
    if (!job->accumulate)
        for (int row = 0; row < rows; row++)
            memset(c + row * c_row, 0, HR_PANEL * sizeof *c);
    for (size_t block = 0; block < blocks; block++, a++, b++) {
        for (int line = 0; line < lines_ahead; line++, ahead += 64)
            _mm_prefetch(ahead, _MM_HINT_T1);
        __m256i sums[TILE_ROWS][2] = {0};
        sum_block(sums, a, blocks, b, rows);
#pragma GCC unroll 2
        for (int half = 0; half < 2; half++) {
            __m256 scales = _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)b->scales + half));
            scales = _mm256_mul_ps(scales, _mm256_set1_ps(1.0F / 256));
#pragma GCC unroll 4
            for (int row = 0; row < rows; row++) {
                float *out = c + row * c_row + 8 * half;
                __m256 scale = _mm256_mul_ps(scales, _mm256_set1_ps(a[row * blocks].scale));
                _mm256_storeu_ps(out, _mm256_fmadd_ps(_mm256_cvtepi32_ps(sums[row][half]), scale,
                                                      _mm256_loadu_ps(out)));
            }
        }
    }
}

// A panel stays in L1 while all rows pass over it, and meanwhile the next one is fetched.
static void gemm_q8_4x16_avx2(const hr_gemm_q8 *job) {
    if (job->rows == 0)
        return;
    int strips = (job->rows + TILE_ROWS - 1) / TILE_ROWS;
    int lines = ((int)sizeof(hr_q8_block) / 64 + strips) / strips;
    for (int panel = 0; panel < job->panels; panel++) {
        const hr_q8_block *b = job->b + (size_t)panel * job->blocks;
        const char *ahead = (const char *)(b + job->blocks);
        for (int first = 0; first < job->rows; first += TILE_ROWS) {
            const hr_input_block *a = job->a + (size_t)first * job->blocks;
            float *c = job->c + first * job->c_row + panel * HR_PANEL;
            int left = job->rows - first;
            int fetch = ahead < (const char *)(b + 2 * job->blocks) ? lines : 0;
            if (left >= 4)
                gemm_tile(job, a, b, c, 4, ahead, fetch);
            else if (left == 3)
                gemm_tile(job, a, b, c, 3, ahead, fetch);
            else if (left == 2)
                gemm_tile(job, a, b, c, 2, ahead, fetch);
            else
                gemm_tile(job, a, b, c, 1, ahead, fetch);
            ahead += (size_t)fetch * 64 * job->blocks;
        }
    }
}

static void quantize_block(hr_input_block *out, const float *in) {
    __m256 values[4];
    // As integers, magnitudes order as the floats do, and a NaN comes out on top.
    __m256i largest = _mm256_setzero_si256();
    for (int i = 0; i < 4; i++) {
        values[i] = _mm256_loadu_ps(in + 8 * i);
        largest = _mm256_max_epi32(largest, _mm256_and_si256(_mm256_castps_si256(values[i]),
                                                             _mm256_set1_epi32(INT32_MAX)));
    }
    __m128i top =
        _mm_max_epi32(_mm256_castsi256_si128(largest), _mm256_extracti128_si256(largest, 1));
    top = _mm_max_epi32(top, _mm_shuffle_epi32(top, 0x4e));
    top = _mm_max_epi32(top, _mm_shuffle_epi32(top, 0xb1));
    out->scale = _mm_cvtss_f32(_mm_castsi128_ps(top)) / HR_INPUT_LIMIT;
    __m256 inverse = _mm256_set1_ps(isnormal(out->scale) ? 1 / out->scale : 0);
    for (int i = 0; i < 4; i += 2) {
        __m256i first = _mm256_cvtps_epi32(_mm256_mul_ps(values[i], inverse));
        __m256i second = _mm256_cvtps_epi32(_mm256_mul_ps(values[i + 1], inverse));
        __m256i words = _mm256_packs_epi32(_mm256_shuffle_epi32(first, 0xd8),
                                           _mm256_shuffle_epi32(second, 0xd8));
        _mm256_storeu_si256((__m256i *)(out->values + 8 * i),
                            _mm256_permute4x64_epi64(words, 0xd8));
    }
}

static void quantize_inputs_avx2(hr_input_block *out, const float *in, int count) {
    for (; count >= HR_BLOCK; count -= HR_BLOCK, in += HR_BLOCK)
        quantize_block(out++, in);
    if (count > 0) {
        float padded[HR_BLOCK] = {0};
        memcpy(padded, in, count * sizeof *in);
        quantize_block(out, padded);
    }
}

void hr_kernels_avx2_q8(hr_kernel_set *set) {
    set->gemm_q8 = gemm_q8_4x16_avx2;
    set->quantize_inputs = quantize_inputs_avx2;
}
