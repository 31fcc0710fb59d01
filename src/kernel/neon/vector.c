// Sums, maxima and exponentials along one row.
#include "kernel/kernel.h"

#include <arm_neon.h>
#include <math.h>

// Up to four values, with zeros after them.
static inline float32x4_t load_first(const float *in, int count) {
    if (count >= 4)
        return vld1q_f32(in);
    return (float32x4_t){in[0], count > 1 ? in[1] : 0, count > 2 ? in[2] : 0, 0};
}

// Returns the sum of the lanes that it stored.
static inline float store_tail(float *out, float32x4_t values, int count) {
    float lanes[4], sum = 0;
    vst1q_f32(lanes, values);
    for (int i = 0; i < count && i < 3; i++)
        sum += out[i] = lanes[i];
    return sum;
}

// exp(x) = 2^n * exp(r) with |r| <= ln(2) / 2, where Taylor's series to r^6 is within 2e-7.
// Below -60 it gives 0, which keeps subnormal numbers out of later products.
static inline float32x4_t exp_lanes(float32x4_t x) {
    uint32x4_t negligible = vcltq_f32(x, vdupq_n_f32(-60));
    x = vminq_f32(x, vdupq_n_f32(60)); // keeps a NaN
    // Adding 1.5 * 2^23 rounds to a whole number and leaves it in the low bits.
    const float32x4_t rounder = vdupq_n_f32(0x1.8p23F + 127);
    float32x4_t biased = vfmaq_n_f32(rounder, x, (float)M_LOG2E), n = vsubq_f32(biased, rounder);
    float32x4_t r = vfmsq_n_f32(vfmsq_n_f32(x, n, (float)M_LN2), n, (float)(M_LN2 - (float)M_LN2));
    static const float terms[] = {1.0F / 120, 1.0F / 24, 1.0F / 6, 1.0F / 2, 1, 1};
    float32x4_t series = vdupq_n_f32(1.0F / 720);
    for (int i = 0; i < 6; i++)
        series = vfmaq_f32(vdupq_n_f32(terms[i]), series, r);
    float32x4_t power = vreinterpretq_f32_u32(vshlq_n_u32(vreinterpretq_u32_f32(biased), 23));
    return vbslq_f32(negligible, vdupq_n_f32(0), vmulq_f32(series, power));
}

static void to_f16_neon(uint16_t *out, const float *in, int count) {
    int i = 0;
    for (; i + 4 <= count; i += 4)
        vst1_u16(out + i, vreinterpret_u16_f16(vcvt_f16_f32(vld1q_f32(in + i))));
    for (; i < count; i++)
        out[i] = hr_float_to_f16(in[i]);
}

static float dot_neon(const float *a, const float *b, int count) {
    float32x4_t sums[4] = {0};
    int i = 0;
    for (; i + 16 <= count; i += 16)
        for (int j = 0; j < 4; j++)
            sums[j] = vfmaq_f32(sums[j], vld1q_f32(a + i + 4 * j), vld1q_f32(b + i + 4 * j));
    for (; i < count; i += 4)
        sums[0] = vfmaq_f32(sums[0], load_first(a + i, count - i), load_first(b + i, count - i));
    return vaddvq_f32(vaddq_f32(vaddq_f32(sums[0], sums[1]), vaddq_f32(sums[2], sums[3])));
}

static float max_neon(const float *in, int count) {
    float32x4_t tops = vdupq_n_f32(-INFINITY);
    int i = 0;
    for (; i + 8 <= count; i += 8)
        tops = vmaxnmq_f32(tops, vmaxnmq_f32(vld1q_f32(in + i), vld1q_f32(in + i + 4)));
    float top = vmaxnmvq_f32(tops);
    for (; i < count; i++)
        top = fmaxf(top, in[i]);
    return top;
}

static float exp_sum_neon(float *out, const float *in, int count, float shift, float scale) {
    float32x4_t shifts = vdupq_n_f32(shift), sums = vdupq_n_f32(0);
    int i = 0;
    for (; i + 4 <= count; i += 4) {
        float32x4_t values = exp_lanes(vmulq_n_f32(vsubq_f32(vld1q_f32(in + i), shifts), scale));
        vst1q_f32(out + i, values);
        sums = vaddq_f32(sums, values);
    }
    if (i == count)
        return vaddvq_f32(sums);
    float32x4_t last = vmulq_n_f32(vsubq_f32(load_first(in + i, count - i), shifts), scale);
    return vaddvq_f32(sums) + store_tail(out + i, exp_lanes(last), count - i);
}

static inline float32x4_t sigmoid_lanes(float32x4_t x) {
    float32x4_t one = vdupq_n_f32(1);
    return vdivq_f32(one, vaddq_f32(one, exp_lanes(vnegq_f32(x))));
}

static void sigmoid_neon(float *out, const float *in, int count) {
    int i = 0;
    for (; i + 4 <= count; i += 4)
        vst1q_f32(out + i, sigmoid_lanes(vld1q_f32(in + i)));
    if (i < count)
        store_tail(out + i, sigmoid_lanes(load_first(in + i, count - i)), count - i);
}

void hr_kernels_neon_vector(hr_kernel_set *set) {
    set->to_f16 = to_f16_neon;
    set->dot = dot_neon;
    set->max = max_neon;
    set->exp_sum = exp_sum_neon;
    set->sigmoid = sigmoid_neon;
}
