#include "kernel/types.h"

#include <math.h>

static void pack_f32(void *panel, const float *rows, size_t stride, int cols) {
    float(*out)[HR_PANEL] = panel;
    for (int col = 0; col < cols; col++)
        for (int row = 0; row < HR_PANEL; row++)
            out[col][row] = rows[row * stride + col];
}

static void read_f32(float *out, const void *panel, int row, int cols) {
    const float *values = panel;
    for (int col = 0; col < cols; col++)
        out[col] = values[col * HR_PANEL + row];
}

static void pack_f16(void *panel, const float *rows, size_t stride, int cols) {
    uint16_t(*out)[HR_PANEL] = panel;
    for (int col = 0; col < cols; col++)
        for (int row = 0; row < HR_PANEL; row++)
            out[col][row] = hr_float_to_f16(rows[row * stride + col]);
}

static void read_f16(float *out, const void *panel, int row, int cols) {
    const uint16_t *values = panel;
    for (int col = 0; col < cols; col++)
        out[col] = hr_f16_to_float(values[col * HR_PANEL + row]);
}

static void pack_bf16(void *panel, const float *rows, size_t stride, int cols) {
    uint16_t(*out)[HR_PANEL] = panel;
    for (int row = 0; row < HR_PANEL / 2; row++) {
        const float *low = rows + row * stride, *high = low + HR_PANEL / 2 * stride;
        for (int col = 0; col < cols; col++) {
            out[col][2 * row] = hr_float_to_bf16(low[col]);
            out[col][2 * row + 1] = hr_float_to_bf16(high[col]);
        }
    }
}

static void read_bf16(float *out, const void *panel, int row, int cols) {
    const uint16_t *values = panel;
    for (int col = 0; col < cols; col++)
        out[col] = hr_bf16_to_float(values[col * HR_PANEL + hr_bf16_place(row)]);
}

static void pack_q8_row(hr_q8_block *block, int row, const float *values) {
    // As integers, magnitudes order as the floats do, and a NaN comes out on top.
    int32_t largest = 0;
    for (int i = 0; i < HR_BLOCK; i++) {
        int32_t magnitude = (int32_t)(hr_bits_from_float(values[i]) & 0x7fffffff);
        largest = magnitude > largest ? magnitude : largest;
    }
    float scale = hr_float_from_bits((uint32_t)largest) / 127;
    block->scales[row] = hr_float_to_f16(scale);
    int8_t rounded[HR_BLOCK] = {0};
    if (isnormal(scale)) {
        float inverse = 1 / scale;
        for (int i = 0; i < HR_BLOCK; i++)
            rounded[i] = (int8_t)(values[i] * inverse + copysignf(0.5F, values[i]));
    }
    for (int quad = 0; quad < HR_BLOCK / 4; quad++)
        memcpy(block->values[quad][row], rounded + 4 * quad, 4);
}

static void pack_q8(void *panel, const float *rows, size_t stride, int cols) {
    hr_q8_block *block = panel;
    for (int col = 0; col < cols; col += HR_BLOCK, block++)
        for (int row = 0; row < HR_PANEL; row++)
            pack_q8_row(block, row, rows + row * stride + col);
}

static void read_q8(float *out, const void *panel, int row, int cols) {
    const hr_q8_block *block = panel;
    for (int first = 0; first < cols; first += HR_BLOCK, block++) {
        float scale = hr_f16_to_float(block->scales[row]);
        for (int i = 0; i < HR_BLOCK && first + i < cols; i++) {
            const int8_t *quad = block->values[i / 4][row];
            out[first + i] = scale * quad[i % 4];
        }
    }
}

const hr_type_traits hr_types[HR_TYPE_COUNT] = {
    [HR_F32] = {"f32", 1, HR_PANEL * sizeof(float), pack_f32, read_f32},
    [HR_F16] = {"f16", 1, HR_PANEL * sizeof(uint16_t), pack_f16, read_f16},
    [HR_BF16] = {"bf16", 1, HR_PANEL * sizeof(uint16_t), pack_bf16, read_bf16},
    [HR_Q8] = {"q8", HR_BLOCK, sizeof(hr_q8_block), pack_q8, read_q8},
};
