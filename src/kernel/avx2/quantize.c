// Floats into the inputs of quantised products, and quantised tiles back into floats.
#include "kernel/kernel.h"

#include <immintrin.h>
#include <math.h>

// Returns the scale.
static inline float round_block(__m256i levels[4], const float *in, int count, int limit) {
    float padded[HR_BLOCK];
    if (count < HR_BLOCK) {
        memset(padded, 0, sizeof padded);
        in = memcpy(padded, in, count * sizeof *in);
    }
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
    float scale = _mm_cvtss_f32(_mm_castsi128_ps(top)) / (float)limit;
    for (int i = 0; i < 4; i++)
        levels[i] = isnormal(scale)
                        ? _mm256_cvtps_epi32(_mm256_mul_ps(values[i], _mm256_set1_ps(1 / scale)))
                        : _mm256_setzero_si256();
    return scale;
}

static void quantize_words_avx2(void *out, const float *in, int count) {
    hr_word_block *block = out;
    for (int first = 0; first < count; first += HR_BLOCK, block++) {
        __m256i levels[4];
        block->scale = round_block(levels, in + first, count - first, HR_WORD_LIMIT);
        for (int i = 0; i < 4; i += 2) {
            __m256i words = _mm256_packs_epi32(_mm256_shuffle_epi32(levels[i], 0xd8),
                                               _mm256_shuffle_epi32(levels[i + 1], 0xd8));
            _mm256_storeu_si256((__m256i *)(block->values + 8 * i),
                                _mm256_permute4x64_epi64(words, 0xd8));
        }
    }
}

static void quantize_bytes_avx2(void *out, const float *in, int count) {
    hr_byte_block *block = out;
    for (int first = 0; first < count; first += HR_BLOCK, block++) {
        __m256i levels[4];
        block->scale = round_block(levels, in + first, count - first, HR_BYTE_LIMIT);
        __m256i bytes = _mm256_packs_epi16(_mm256_packs_epi32(levels[0], levels[1]),
                                           _mm256_packs_epi32(levels[2], levels[3]));
        _mm256_storeu_si256(
            (__m256i *)block->values,
            _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
        __m256i sums = _mm256_add_epi32(_mm256_add_epi32(levels[0], levels[1]),
                                        _mm256_add_epi32(levels[2], levels[3]));
        __m128i sum =
            _mm_add_epi32(_mm256_castsi256_si128(sums), _mm256_extracti128_si256(sums, 1));
        sum = _mm_add_epi32(sum, _mm_shuffle_epi32(sum, 0x4e));
        block->sum = _mm_cvtsi128_si32(_mm_add_epi32(sum, _mm_shuffle_epi32(sum, 0xb1)));
    }
}

// Eight rows of one column.
static inline __m256i levels_at(const void *block, hr_type type, int half, int col) {
    if (type == HR_Q8) {
        __m256i quad = _mm256_loadu_si256(
            (const __m256i *)((const hr_q8_block *)block)->values[col / 4][8 * half]);
        return _mm256_srai_epi32(_mm256_slli_epi32(quad, 24 - col % 4 * 8), 24);
    }
    __m256i quad = _mm256_loadu_si256(
        (const __m256i *)((const hr_q4_block *)block)->values[col % 16 / 4][8 * half]);
    __m256i nibble =
        _mm256_srli_epi32(_mm256_slli_epi32(quad, 28 - col % 4 * 8 - col / 16 * 4), 28);
    return _mm256_sub_epi32(nibble, _mm256_set1_epi32(8));
}

static inline void unpack(float *out, const uint8_t *block, int cols, hr_type type) {
    for (int first = 0; first < cols; first += HR_BLOCK, block += hr_types[type].block_bytes) {
        for (int half = 0; half < 2; half++) {
            __m256 scales = _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)block + half));
#pragma GCC unroll 32
            for (int col = 0; col < HR_BLOCK; col++)
                _mm256_storeu_ps(
                    out + (first + col) * HR_PANEL + 8 * half,
                    _mm256_mul_ps(scales, _mm256_cvtepi32_ps(levels_at(block, type, half, col))));
        }
    }
}

static void unpack_q8_avx2(float *out, const void *panel, int cols) {
    unpack(out, panel, cols, HR_Q8);
}

static void unpack_q4_avx2(float *out, const void *panel, int cols) {
    unpack(out, panel, cols, HR_Q4);
}

void hr_kernels_avx2_quantize(hr_kernel_set *set) {
    set->quantize[HR_INPUT_WORDS] = quantize_words_avx2;
    set->quantize[HR_INPUT_BYTES] = quantize_bytes_avx2;
    set->unpack[HR_Q8] = unpack_q8_avx2;
    set->unpack[HR_Q4] = unpack_q4_avx2;
}
