// Operands as 16-bit integers, which many CPUs multiply at twice the rate of floats.
//
// A stretch of up to 512 values has one scale, which makes its Euclidean length 32,000. No sum of
// products can then leave 32 bits, and rounding moves the stretch by at most 0.04% of its length
// whatever its outliers: a tenth of what bf16 may.
#ifndef HR_KERNEL_WORDS_H
#define HR_KERNEL_WORDS_H

#include "kernel/types.h"

#include <math.h>

enum { HR_WORD_DEPTH = 512, HR_WORD_LENGTH = 32000 };

// An odd depth is followed by a zero in both.
typedef struct {
    int16_t values[HR_WORD_DEPTH];
    float scale;
    float padding[HR_PANEL - 1]; // to a whole cache line
} hr_word_row;

typedef struct {
    int16_t values[HR_WORD_DEPTH / 2][HR_PANEL][2];
    float scales[HR_PANEL];
} hr_word_panel;

// c[row][16 * panels], as for hr_gemm.
typedef struct {
    const hr_word_row *a;
    const hr_word_panel *b;
    float *c;
    size_t c_row;
    int rows, panels, depth; // the depth is at least 1
    bool accumulate;
} hr_word_gemm;

enum { HR_WORD_LEAST_UNIT = 17 << 23 }; // the bits of 2^-110, whose scale is still a normal number

// A power of two near the largest magnitude, in which squares neither overflow nor vanish. It is
// infinite if that magnitude is not finite, and then so is every product.
static inline float hr_word_unit(uint32_t largest_bits) {
    uint32_t exponent = largest_bits & 0x7f800000;
    return hr_float_from_bits(exponent > HR_WORD_LEAST_UNIT ? exponent : HR_WORD_LEAST_UNIT);
}

static inline float hr_word_scale(float squares, float unit) {
    return unit * (sqrtf(fmaxf(squares, 1)) / HR_WORD_LENGTH);
}

#endif
