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

// As integers, magnitudes order as the floats do, and a NaN comes out on top.
static float largest_magnitude(const float *values) {
    int32_t largest = 0;
    for (int i = 0; i < HR_BLOCK; i++) {
        int32_t magnitude = (int32_t)(hr_bits_from_float(values[i]) & 0x7fffffff);
        largest = magnitude > largest ? magnitude : largest;
    }
    return hr_float_from_bits((uint32_t)largest);
}

static void pack_q8_row(hr_q8_block *block, int row, const float *values) {
    float scale = largest_magnitude(values) / 127;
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

static inline int nibble_of(float steps) {
    int nibble = (int)(steps + 24.5F) - 16; // kept positive, so that the cast rounds down
    return nibble < 0 ? 0 : nibble > 15 ? 15 : nibble;
}

// Rounds `units` at `steps` to the unit, and fits the scale to the result by least squares, in
// which large weights count for more. Returns how much of the squares that explains.
static float fit_q4(const float *units, float steps, float *scale) {
    enum { LANES = 4 };
    float products[LANES] = {0}, squares[LANES] = {0};
    for (int first = 0; first < HR_BLOCK; first += LANES) {
        for (int i = 0; i < LANES; i++) {
            float unit = units[first + i], level = (float)(nibble_of(unit * steps) - 8);
            float weighted = unit * unit * level;
            products[i] += weighted * unit;
            squares[i] += weighted * level;
        }
    }
    float product = products[0] + products[1] + products[2] + products[3];
    *scale = product / (squares[0] + squares[1] + squares[2] + squares[3]);
    return *scale * product;
}

// The extreme value goes to the longer, negative side. A few spacings around that are tried.
static void pack_q4_row(hr_q4_block *block, int row, const float *values) {
    static const float candidates[] = {-8, -7.6F, -8.4F, -7.2F, -7.8F, -8.2F, -6.9F};
    float extreme = largest_magnitude(values), units[HR_BLOCK] = {0};
    float steps = candidates[0], scale = 1 / steps, best = 0;
    if (isnormal(extreme)) {
        int at = 0;
        while (fabsf(values[at]) != extreme)
            at++;
        extreme = values[at];
        for (int i = 0; i < HR_BLOCK; i++)
            units[i] = values[i] / extreme;
        for (size_t i = 0; i < sizeof candidates / sizeof *candidates; i++) {
            float fitted, explained = fit_q4(units, candidates[i], &fitted);
            if (explained > best) {
                best = explained;
                scale = fitted;
                steps = candidates[i];
            }
        }
    }
    block->scales[row] = hr_float_to_f16(scale * extreme);
    uint8_t pairs[HR_BLOCK / 2];
    for (int i = 0; i < HR_BLOCK / 2; i++)
        pairs[i] = (uint8_t)(nibble_of(units[i] * steps) |
                             nibble_of(units[i + HR_BLOCK / 2] * steps) << 4);
    for (int quad = 0; quad < HR_BLOCK / 8; quad++)
        memcpy(block->values[quad][row], pairs + 4 * quad, 4);
}

static void pack_q4(void *panel, const float *rows, size_t stride, int cols) {
    hr_q4_block *block = panel;
    for (int col = 0; col < cols; col += HR_BLOCK, block++)
        for (int row = 0; row < HR_PANEL; row++)
            pack_q4_row(block, row, rows + row * stride + col);
}

static void read_q4(float *out, const void *panel, int row, int cols) {
    const hr_q4_block *block = panel;
    for (int first = 0; first < cols; first += HR_BLOCK, block++) {
        float scale = hr_f16_to_float(block->scales[row]);
        for (int i = 0; i < HR_BLOCK && first + i < cols; i++)
            out[first + i] = scale * (float)hr_q4_level(block, row, i);
    }
}

const hr_type_traits hr_types[HR_TYPE_COUNT] = {
    [HR_F32] = {"f32", 1, HR_PANEL * sizeof(float), pack_f32, read_f32},
    [HR_F16] = {"f16", 1, HR_PANEL * sizeof(uint16_t), pack_f16, read_f16},
    [HR_BF16] = {"bf16", 1, HR_PANEL * sizeof(uint16_t), pack_bf16, read_bf16},
    [HR_Q8] = {"q8", HR_BLOCK, sizeof(hr_q8_block), pack_q8, read_q8},
    [HR_Q4] = {"q4", HR_BLOCK, sizeof(hr_q4_block), pack_q4, read_q4},
};
