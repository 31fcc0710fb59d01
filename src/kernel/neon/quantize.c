// Floats into the inputs of quantised products, and quantised tiles back into floats.
#include "kernel/kernel.h"

#include <arm_neon.h>
#include <math.h>

#define SPECIALISED static inline __attribute__((always_inline))

// Returns the scale.
SPECIALISED float round_block(int16x8_t levels[4], const float *in, int count, int limit) {
    float padded[HR_BLOCK];
    if (count < HR_BLOCK) {
        memset(padded, 0, sizeof padded);
        in = memcpy(padded, in, count * sizeof *in);
    }
    float32x4_t values[8], largest = vdupq_n_f32(0);
    for (int i = 0; i < 8; i++) {
        values[i] = vld1q_f32(in + 4 * i);
        largest = vmaxq_f32(largest, vabsq_f32(values[i])); // keeps a NaN
    }
    float scale = vmaxvq_f32(largest) / (float)limit;
    float inverse = isnormal(scale) ? 1 / scale : 0; // infinity times 0 is a NaN, which rounds to 0
    for (int i = 0; i < 4; i++)
        levels[i] = vmovn_high_s32(vmovn_s32(vcvtnq_s32_f32(vmulq_n_f32(values[2 * i], inverse))),
                                   vcvtnq_s32_f32(vmulq_n_f32(values[2 * i + 1], inverse)));
    return scale;
}

static void quantize_words_neon(void *out, const float *in, int count) {
    static const uint8_t order[16] = {0, 1, 4, 5, 2, 3, 6, 7, 8, 9, 12, 13, 10, 11, 14, 15};
    hr_word_block *block = out;
    for (int first = 0; first < count; first += HR_BLOCK, block++) {
        int16x8_t levels[4];
        block->scale = round_block(levels, in + first, count - first, HR_WORD_LIMIT);
        for (int i = 0; i < 4; i++) {
            int8x16_t ordered = vqtbl1q_s8(vreinterpretq_s8_s16(levels[i]), vld1q_u8(order));
            vst1q_s16(block->values + 8 * i, vreinterpretq_s16_s8(ordered));
        }
    }
}

static void quantize_bytes_neon(void *out, const float *in, int count) {
    hr_byte_block *block = out;
    for (int first = 0; first < count; first += HR_BLOCK, block++) {
        int16x8_t levels[4];
        block->scale = round_block(levels, in + first, count - first, HR_BYTE_LIMIT);
        for (int i = 0; i < 4; i += 2)
            vst1q_s8(block->values + 8 * i, vmovn_high_s16(vmovn_s16(levels[i]), levels[i + 1]));
        block->sum =
            vaddvq_s16(vaddq_s16(vaddq_s16(levels[0], levels[1]), vaddq_s16(levels[2], levels[3])));
    }
}

// Four rows of one column. Its bits are moved to the top of a lane, and then down with their sign.
SPECIALISED int32x4_t levels_at(const void *block, hr_type type, int row, int col) {
    if (type == HR_Q8) {
        int8x16_t quad = vld1q_s8(((const hr_q8_block *)block)->values[col / 4][row]);
        return vshrq_n_s32(vshlq_s32(vreinterpretq_s32_s8(quad), vdupq_n_s32(24 - col % 4 * 8)),
                           24);
    }
    uint8x16_t quad = vld1q_u8(((const hr_q4_block *)block)->values[col % 16 / 4][row]);
    int32x4_t nibbles = vreinterpretq_s32_u8(veorq_u8(quad, vdupq_n_u8(0x88))); // less 8
    return vshrq_n_s32(vshlq_s32(nibbles, vdupq_n_s32(28 - col % 4 * 8 - col / 16 * 4)), 28);
}

SPECIALISED void unpack(float *out, const uint8_t *block, int cols, hr_type type) {
    for (int first = 0; first < cols; first += HR_BLOCK, block += hr_types[type].block_bytes) {
        for (int row = 0; row < HR_PANEL; row += 4) {
            float32x4_t scales =
                vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16((const uint16_t *)block + row)));
#pragma GCC unroll 32
            for (int col = 0; col < HR_BLOCK; col++)
                vst1q_f32(out + (first + col) * HR_PANEL + row,
                          vmulq_f32(scales, vcvtq_f32_s32(levels_at(block, type, row, col))));
        }
    }
}

static void unpack_q8_neon(float *out, const void *panel, int cols) {
    unpack(out, panel, cols, HR_Q8);
}

static void unpack_q4_neon(float *out, const void *panel, int cols) {
    unpack(out, panel, cols, HR_Q4);
}

void hr_kernels_neon_quantize(hr_kernel_set *set) {
    set->quantize[HR_INPUT_WORDS] = quantize_words_neon;
    set->quantize[HR_INPUT_BYTES] = quantize_bytes_neon;
    set->unpack[HR_Q8] = unpack_q8_neon;
    set->unpack[HR_Q4] = unpack_q4_neon;
}
