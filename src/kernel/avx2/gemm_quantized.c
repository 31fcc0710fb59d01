// Products with q8 and q4 tiles.
//
// q8 weights are widened to 16 bits: the byte multiply saturates unless signs are moved first, and
// that takes three multiplier slots where this takes two. q4 weights are small enough for it, and
// for a whole block to be summed in 16 bits.
#include "kernel/kernel.h"

#include <immintrin.h>

#define SPECIALISED static inline __attribute__((always_inline))

enum { TILE_ROWS = 4, CACHE_LINE = 64, STREAMS = 4, STREAM_AHEAD = 512 };

// Stops the compiler from regrouping the sums, which would spill them.
SPECIALISED __m256i pinned(__m256i sum) {
    __asm__("" : "+x"(sum));
    return sum;
}

SPECIALISED __m256i broadcast_32(const void *bytes) {
    int32_t word;
    memcpy(&word, bytes, sizeof word);
    return _mm256_set1_epi32(word);
}

// A byte is widened by leaving it in the top of its word, so the sums are 256 times too large.
SPECIALISED void sum_q8(__m256i sums[TILE_ROWS][2], const hr_word_block *a, size_t a_row,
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
                __m256i inputs = broadcast_32(a[row * a_row].values + 4 * quad + 2 * odd);
                sums[row][0] =
                    pinned(_mm256_add_epi32(sums[row][0], _mm256_madd_epi16(wide_low, inputs)));
                sums[row][1] =
                    pinned(_mm256_add_epi32(sums[row][1], _mm256_madd_epi16(wide_high, inputs)));
            }
        }
    }
}

// A 16-bit lane gets 16 products of at most 15 * 127.
SPECIALISED void sum_q4(__m256i sums[TILE_ROWS][2], const hr_byte_block *a, size_t a_row,
                        const hr_q4_block *b, int rows) {
    const __m256i nibbles = _mm256_set1_epi8(15);
#pragma GCC unroll 4
    for (int quad = 0; quad < HR_BLOCK / 8; quad++) {
        __m256i low = _mm256_loadu_si256((const __m256i *)b->values[quad][0]);
        __m256i high = _mm256_loadu_si256((const __m256i *)b->values[quad][8]);
#pragma GCC unroll 2
        for (int top = 0; top < 2; top++) {
            __m256i first = _mm256_and_si256(top ? _mm256_srli_epi16(low, 4) : low, nibbles);
            __m256i second = _mm256_and_si256(top ? _mm256_srli_epi16(high, 4) : high, nibbles);
#pragma GCC unroll 4
            for (int row = 0; row < rows; row++) {
                __m256i inputs = broadcast_32(a[row * a_row].values + 4 * quad + 16 * top);
                sums[row][0] =
                    pinned(_mm256_add_epi16(sums[row][0], _mm256_maddubs_epi16(first, inputs)));
                sums[row][1] =
                    pinned(_mm256_add_epi16(sums[row][1], _mm256_maddubs_epi16(second, inputs)));
            }
        }
    }
#pragma GCC unroll 4
    for (int row = 0; row < rows; row++) {
        __m256i offset = _mm256_slli_epi32(_mm256_set1_epi32(a[row * a_row].sum), 3);
#pragma GCC unroll 2
        for (int half = 0; half < 2; half++)
            sums[row][half] =
                _mm256_sub_epi32(_mm256_madd_epi16(sums[row][half], _mm256_set1_epi16(1)), offset);
    }
}

SPECIALISED size_t weight_bytes(hr_type type) {
    return type == HR_Q8 ? sizeof(hr_q8_block) : sizeof(hr_q4_block);
}

SPECIALISED size_t input_bytes(hr_type type) {
    return type == HR_Q8 ? sizeof(hr_word_block) : sizeof(hr_byte_block);
}

SPECIALISED void add_block(float *c, size_t c_row, const void *a, size_t a_row, const void *b,
                           int rows, hr_type type) {
    __m256i sums[TILE_ROWS][2] = {0};
    if (type == HR_Q8)
        sum_q8(sums, a, a_row, b, rows);
    else
        sum_q4(sums, a, a_row, b, rows);
#pragma GCC unroll 2
    for (int half = 0; half < 2; half++) {
        __m256 scales = _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)b + half));
        if (type == HR_Q8)
            scales = _mm256_mul_ps(scales, _mm256_set1_ps(1.0F / 256));
#pragma GCC unroll 4
        for (int row = 0; row < rows; row++) {
            float *out = c + row * c_row + 8 * half;
            float input_scale = type == HR_Q8 ? ((const hr_word_block *)a)[row * a_row].scale
                                              : ((const hr_byte_block *)a)[row * a_row].scale;
            _mm256_storeu_ps(out,
                             _mm256_fmadd_ps(_mm256_cvtepi32_ps(sums[row][half]),
                                             _mm256_mul_ps(scales, _mm256_set1_ps(input_scale)),
                                             _mm256_loadu_ps(out)));
        }
    }
}

// Fetches `lines` cache lines from `ahead` on for each block that it computes.
SPECIALISED void gemm_tile(const hr_quantized_gemm *job, int first, int rows, int panel,
                           const char *ahead, int lines, hr_type type) {
    const size_t blocks = (size_t)job->blocks, c_row = job->c_row;
    const uint8_t *a = (const uint8_t *)job->a + first * blocks * input_bytes(type);
    const uint8_t *b = (const uint8_t *)job->b + panel * blocks * weight_bytes(type);
    float *c = job->c + first * c_row + panel * HR_PANEL;
    if (!job->accumulate)
        for (int row = 0; row < rows; row++)
            memset(c + row * c_row, 0, HR_PANEL * sizeof *c);
    for (size_t block = 0; block < blocks;
         block++, a += input_bytes(type), b += weight_bytes(type)) {
        for (int line = 0; line < lines; line++, ahead += CACHE_LINE)
            HR_PREFETCH(ahead, HR_INTO_L2);
        add_block(c, c_row, a, blocks, b, rows, type);
    }
}

// A few rows wait for memory, which delivers most when several far-apart streams are read at once.
SPECIALISED void gemm_streams(const hr_quantized_gemm *job, int rows, hr_type type) {
    const size_t blocks = (size_t)job->blocks, c_row = job->c_row;
    const int panels = job->panels, stream_panels = (panels + STREAMS - 1) / STREAMS;
    const char *weights = job->b;
    float *c = job->c;
    for (int row = 0; !job->accumulate && row < rows; row++)
        memset(c + row * c_row, 0, sizeof *c * HR_PANEL * panels);
    for (int first = 0; first < stream_panels; first++) {
        const uint8_t *a = job->a;
        for (size_t block = 0; block < blocks; block++, a += input_bytes(type)) {
            for (int panel = first; panel < panels; panel += stream_panels) {
                const char *b = weights + (panel * blocks + block) * weight_bytes(type);
                for (size_t at = 0; at < weight_bytes(type); at += CACHE_LINE)
                    HR_PREFETCH(b + STREAM_AHEAD + at, HR_INTO_L1);
                add_block(c + panel * HR_PANEL, c_row, a, blocks, b, rows, type);
            }
        }
    }
}

// A panel stays in L1 while all rows pass over it, and meanwhile the next one is fetched.
SPECIALISED void gemm_panels(const hr_quantized_gemm *job, hr_type type) {
    size_t panel_bytes = job->blocks * weight_bytes(type);
    int strips = (job->rows + TILE_ROWS - 1) / TILE_ROWS;
    int lines = ((int)weight_bytes(type) / CACHE_LINE + strips) / strips;
    for (int panel = 0; panel < job->panels; panel++) {
        size_t fetched = 0;
        for (int first = 0; first < job->rows; first += TILE_ROWS) {
            const char *ahead = (const char *)job->b + (panel + 1) * panel_bytes + fetched;
            int left = job->rows - first, fetch = fetched < panel_bytes ? lines : 0;
            if (left >= 4)
                gemm_tile(job, first, 4, panel, ahead, fetch, type);
            else if (left == 3)
                gemm_tile(job, first, 3, panel, ahead, fetch, type);
            else if (left == 2)
                gemm_tile(job, first, 2, panel, ahead, fetch, type);
            else
                gemm_tile(job, first, 1, panel, ahead, fetch, type);
            fetched += (size_t)fetch * CACHE_LINE * job->blocks;
        }
    }
}

SPECIALISED void gemm(const hr_quantized_gemm *job, hr_type type) {
    if (job->rows == 1)
        gemm_streams(job, 1, type);
    else if (job->rows == 2)
        gemm_streams(job, 2, type);
    else if (job->rows > 2)
        gemm_panels(job, type);
}

static void gemm_q8_4x16_avx2(const hr_quantized_gemm *job) {
    gemm(job, HR_Q8);
}

static void gemm_q4_4x16_avx2(const hr_quantized_gemm *job) {
    gemm(job, HR_Q4);
}

void hr_kernels_avx2_gemm_quantized(hr_kernel_set *set) {
    set->gemm_quantized[HR_Q8][HR_INPUT_WORDS] = gemm_q8_4x16_avx2;
    set->gemm_quantized[HR_Q4][HR_INPUT_BYTES] = gemm_q4_4x16_avx2;
}
