// Sums, maxima and exponentials along one row.
#include "kernel/kernel.h"

#include <immintrin.h>
#include <math.h>

// Selects the first `count` lanes.
static inline __m256i first_lanes(int count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

static inline float sum_lanes(__m256 values) {
    __m128 sum = _mm_add_ps(_mm256_castps256_ps128(values), _mm256_extractf128_ps(values, 1));
    sum = _mm_add_ps(sum, _mm_movehl_ps(sum, sum));
    return _mm_cvtss_f32(_mm_add_ss(sum, _mm_movehdup_ps(sum)));
}

// exp(x) = 2^n * exp(r) with |r| <= ln(2) / 2, where Taylor's series to r^6 is within 2e-7.
// Below -60 it gives 0, which keeps slow subnormal numbers out of later products.
static inline __m256 exp_lanes(__m256 x) {
    __m256 negligible = _mm256_cmp_ps(x, _mm256_set1_ps(-60), _CMP_LT_OQ);
    x = _mm256_min_ps(_mm256_set1_ps(60), x); // in this order a NaN passes through
    // Adding 1.5 * 2^23 rounds to a whole number and leaves it in the low bits.
    const __m256 rounder = _mm256_set1_ps(0x1.8p23F + 127);
    __m256 biased = _mm256_fmadd_ps(x, _mm256_set1_ps((float)M_LOG2E), rounder);
    __m256 n = _mm256_sub_ps(biased, rounder);
    __m256 r = _mm256_fnmadd_ps(n, _mm256_set1_ps((float)M_LN2), x);
    r = _mm256_fnmadd_ps(n, _mm256_set1_ps((float)(M_LN2 - (float)M_LN2)), r);
    static const float terms[] = {1.0F / 120, 1.0F / 24, 1.0F / 6, 1.0F / 2, 1, 1};
    __m256 series = _mm256_set1_ps(1.0F / 720);
    for (int i = 0; i < 6; i++)
        series = _mm256_fmadd_ps(series, r, _mm256_set1_ps(terms[i]));
    __m256 power = _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(biased), 23));
    return _mm256_andnot_ps(negligible, _mm256_mul_ps(series, power));
}

static void to_f16_avx2(uint16_t *out, const float *in, int count) {
    int i = 0;
    for (; i + 8 <= count; i += 8)
        _mm_storeu_si128((__m128i *)(out + i),
                         _mm256_cvtps_ph(_mm256_loadu_ps(in + i), _MM_FROUND_TO_NEAREST_INT));
    for (; i < count; i++)
        out[i] = hr_float_to_f16(in[i]);
}

static float dot_avx2(const float *a, const float *b, int count) {
    __m256 sums[4] = {0};
    int i = 0;
    for (; i + 32 <= count; i += 32)
        for (int j = 0; j < 4; j++)
            sums[j] = _mm256_fmadd_ps(_mm256_loadu_ps(a + i + 8 * j),
                                      _mm256_loadu_ps(b + i + 8 * j), sums[j]);
    for (; i < count; i += 8) {
        __m256i lanes = first_lanes(count - i);
        sums[0] = _mm256_fmadd_ps(_mm256_maskload_ps(a + i, lanes),
                                  _mm256_maskload_ps(b + i, lanes), sums[0]);
    }
    return sum_lanes(
        _mm256_add_ps(_mm256_add_ps(sums[0], sums[1]), _mm256_add_ps(sums[2], sums[3])));
}

static float max_avx2(const float *in, int count) {
    __m256 tops = _mm256_set1_ps(-INFINITY);
    int i = 0;
    for (; i + 8 <= count; i += 8)
        tops = _mm256_max_ps(_mm256_loadu_ps(in + i), tops);
    __m128 top = _mm_max_ps(_mm256_castps256_ps128(tops), _mm256_extractf128_ps(tops, 1));
    top = _mm_max_ps(top, _mm_movehl_ps(top, top));
    top = _mm_max_ss(top, _mm_movehdup_ps(top));
    for (; i < count; i++)
        top = _mm_max_ss(_mm_set_ss(in[i]), top);
    return _mm_cvtss_f32(top);
}

// Stores the first `count` lanes. The masked store is very slow on AMD before Zen 4.
static inline void store_tail(float *out, __m256 values, int count) {
    float lanes[8];
    _mm256_storeu_ps(lanes, values);
    memcpy(out, lanes, count * sizeof *out);
}

static float exp_sum_avx2(float *out, const float *in, int count, float shift, float scale) {
    __m256 shifts = _mm256_set1_ps(shift), scales = _mm256_set1_ps(scale);
    __m256 sums = _mm256_setzero_ps();
    int i = 0;
    for (; i + 8 <= count; i += 8) {
        __m256 values =
            exp_lanes(_mm256_mul_ps(_mm256_sub_ps(_mm256_loadu_ps(in + i), shifts), scales));
        _mm256_storeu_ps(out + i, values);
        sums = _mm256_add_ps(sums, values);
    }
    if (i < count) {
        __m256i lanes = first_lanes(count - i);
        __m256 values = exp_lanes(
            _mm256_mul_ps(_mm256_sub_ps(_mm256_maskload_ps(in + i, lanes), shifts), scales));
        store_tail(out + i, values, count - i);
        sums = _mm256_add_ps(sums, _mm256_and_ps(values, _mm256_castsi256_ps(lanes)));
    }
    return sum_lanes(sums);
}

static inline __m256 sigmoid_lanes(__m256 x) {
    __m256 one = _mm256_set1_ps(1);
    return _mm256_div_ps(one, _mm256_add_ps(one, exp_lanes(_mm256_sub_ps(_mm256_setzero_ps(), x))));
}

static void sigmoid_avx2(float *out, const float *in, int count) {
    int i = 0;
    for (; i + 8 <= count; i += 8)
        _mm256_storeu_ps(out + i, sigmoid_lanes(_mm256_loadu_ps(in + i)));
    if (i < count)
        store_tail(out + i, sigmoid_lanes(_mm256_maskload_ps(in + i, first_lanes(count - i))),
                   count - i);
}

void hr_kernels_avx2_vector(hr_kernel_set *set) {
    set->to_f16 = to_f16_avx2;
    set->dot = dot_avx2;
    set->max = max_avx2;
    set->exp_sum = exp_sum_avx2;
    set->sigmoid = sigmoid_avx2;
}
