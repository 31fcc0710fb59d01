// Number types, and the tiles that matrices are kept in.
//
// A matrix of rows x cols is cut into panels of 16 rows, padded with zeros. Within a panel the 16
// values of a column lie together, so a kernel sums down columns and needs no horizontal sums.
//   f32, f16  [col][16]
//   bf16      [col][8][2], rows r and r + 8 sharing a word, so a shift and a mask unpack them
//   q8, q4    a block for every 32 columns
#ifndef HR_KERNEL_TYPES_H
#define HR_KERNEL_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { HR_PANEL = 16, HR_BLOCK = 32 };

typedef enum { HR_F32, HR_F16, HR_BF16, HR_Q8, HR_Q4, HR_TYPE_COUNT } hr_type;

static inline bool hr_is_quantized(hr_type type) {
    return type == HR_Q8 || type == HR_Q4;
}

// A weight is scale * value, as in GGUF's Q8_0.
typedef struct {
    uint16_t scales[HR_PANEL]; // f16
    int8_t values[HR_BLOCK / 4][HR_PANEL][4];
} hr_q8_block;

// A weight is scale * (nibble - 8), as in GGUF's Q4_0. Byte [q][row][i] has column 4q + i in its
// low nibble, and the column 16 further on in its high one.
typedef struct {
    uint16_t scales[HR_PANEL]; // f16
    uint8_t values[HR_BLOCK / 8][HR_PANEL][4];
} hr_q4_block;

static inline int hr_q4_level(const hr_q4_block *block, int row, int column) {
    return (block->values[column % 16 / 4][row][column % 4] >> column / 16 * 4 & 15) - 8;
}

// The inputs of a quantised product are quantised too, in the form that its kernel is fastest with.
typedef enum { HR_INPUT_WORDS, HR_INPUT_BYTES, HR_INPUT_FORMS } hr_input_form;
enum { HR_WORD_LIMIT = 2047, HR_BYTE_LIMIT = 127 };

// For q8 without a byte dot product, where 16-bit multiplies are the faster ones and their sums
// leave room for 12 bits. Each four are in the order 0, 2, 1, 3, to meet the even and the odd
// bytes.
typedef struct {
    int16_t values[HR_BLOCK];
    float scale;
} hr_word_block;

typedef struct {
    int8_t values[HR_BLOCK];
    float scale;
    int32_t sum; // of the values, to undo an offset that makes weights unsigned
} hr_byte_block;

static inline size_t hr_input_block_bytes(hr_input_form form) {
    return form == HR_INPUT_WORDS ? sizeof(hr_word_block) : sizeof(hr_byte_block);
}

static inline int hr_word_place(int column) {
    return (column & ~3) | (column & 1) << 1 | (column & 2) >> 1;
}

static inline int hr_bf16_place(int row) {
    return row % 8 * 2 + row / 8;
}

static inline float hr_float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t hr_bits_from_float(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float hr_bf16_to_float(uint16_t value) {
    return hr_float_from_bits((uint32_t)value << 16);
}

// Both conversions to 16 bits round to the nearest, and ties to even.
static inline uint16_t hr_float_to_bf16(float value) {
    uint32_t bits = hr_bits_from_float(value);
    return value != value ? 0x7fc0 : (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static inline float hr_f16_to_float(uint16_t value) {
    uint32_t sign = (uint32_t)(value & 0x8000) << 16, rest = (uint32_t)(value & 0x7fff) << 13;
    if (rest >= 0x0f800000)
        return hr_float_from_bits(sign | rest | 0x7f800000);
    return hr_float_from_bits(sign | rest) * 0x1p112F; // the difference of the exponents' biases
}

static inline uint16_t hr_float_to_f16(float value) {
    uint32_t bits = hr_bits_from_float(value), sign = bits >> 16 & 0x8000;
    bits &= 0x7fffffff;
    if (bits >= 0x47800000)
        return (uint16_t)(sign | (bits > 0x7f800000 ? 0x7e00 : 0x7c00));
    if (bits < 0x38800000) // subnormal: adding a half lets the hardware round at the right bit
        return (uint16_t)(sign | (hr_bits_from_float(hr_float_from_bits(bits) + 0.5F) & 0x7ff));
    return (uint16_t)(sign | (bits - 0x38000000 + 0xfff + (bits >> 13 & 1)) >> 13);
}

typedef struct {
    const char *name;
    int block_cols; // a panel's columns are padded to a multiple of this
    size_t block_bytes;
    // Fills a panel from 16 rows of floats, `stride` apart, that are padded with zeros.
    void (*pack)(void *panel, const float *rows, size_t stride, int cols);
    void (*read_row)(float *out, const void *panel, int row, int cols);
} hr_type_traits;

extern const hr_type_traits hr_types[HR_TYPE_COUNT];

// Also the offset of column `cols` in a panel, if that starts a block.
static inline size_t hr_panel_bytes(hr_type type, int cols) {
    int block = hr_types[type].block_cols;
    return (size_t)((cols + block - 1) / block) * hr_types[type].block_bytes;
}

#endif
