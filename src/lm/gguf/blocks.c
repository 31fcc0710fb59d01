#include "lm/gguf/blocks.h"

#include "base/buf.h"
#include "base/memory.h"

#include <math.h>

enum { HALF = HR_BLOCK / 2, SUPER = 256 }; // SUPER is the length of a K type's block

// Blocks as files hold them. They are made of bytes alone, so they have no padding or alignment.
typedef struct {
    uint8_t bytes[2];
} half;

typedef struct {
    half scale;
    uint8_t nibbles[HALF];
} q4_0;

typedef struct {
    half scale, offset;
    uint8_t nibbles[HALF];
} q4_1;

typedef struct {
    half scale;
    uint8_t fifth_bits[4], nibbles[HALF];
} q5_0;

typedef struct {
    half scale, offset;
    uint8_t fifth_bits[4], nibbles[HALF];
} q5_1;

typedef struct {
    half scale;
    int8_t values[HR_BLOCK];
} q8_0;

typedef struct {
    uint8_t factors[16], pairs[SUPER / 4];
    half scale, offset;
} q2_k;

typedef struct {
    uint8_t third_bits[SUPER / 8], pairs[SUPER / 4], factors[12];
    half scale;
} q3_k;

// How Q4_K and Q5_K start: each 32 values have six-bit multiples of a scale and of an offset.
typedef struct {
    half scale, offset;
    uint8_t factors[12];
} k_head;

typedef struct {
    k_head head;
    uint8_t nibbles[SUPER / 2];
} q4_k;

typedef struct {
    k_head head;
    uint8_t fifth_bits[SUPER / 8], nibbles[SUPER / 2];
} q5_k;

typedef struct {
    uint8_t nibbles[SUPER / 2], top_pairs[SUPER / 4];
    int8_t factors[16];
    half scale;
} q6_k;

static uint16_t bits_of(half value) {
    return (uint16_t)(value.bytes[0] | value.bytes[1] << 8);
}

static half half_of(uint16_t bits) {
    return (half){{(uint8_t)bits, (uint8_t)(bits >> 8)}};
}

static float widen(half value) {
    return hr_f16_to_float(bits_of(value));
}

// Every type packs small numbers alike: they fill the lowest bits of a run of bytes, then the next
// bits of the same run, and move on to the next run when this one is full.
static inline int field(const uint8_t *bytes, unsigned index, unsigned bits, unsigned run) {
    unsigned layers = 8 / bits, layer = index / run;
    return bytes[layer / layers * run + index % run] >> (layer % layers * bits) & ((1 << bits) - 1);
}

static inline int five_bits(const uint8_t *nibbles, const uint8_t *fifth_bits, int index) {
    return field(nibbles, index, 4, HALF) | field(fifth_bits, index, 1, 1) << 4;
}

static void decode_f32(const uint8_t *blocks, int count, float *out) {
    memcpy(out, blocks, count * sizeof *out);
}

static void decode_f16(const uint8_t *blocks, int count, float *out) {
    for (int i = 0; i < count; i++)
        out[i] = widen(((const half *)blocks)[i]);
}

static void decode_bf16(const uint8_t *blocks, int count, float *out) {
    for (int i = 0; i < count; i++)
        out[i] = hr_bf16_to_float(bits_of(((const half *)blocks)[i]));
}

static void decode_q4_0(const uint8_t *blocks, int count, float *out) {
    for (const q4_0 *in = (const q4_0 *)blocks; count-- > 0; in++)
        for (int i = 0; i < HR_BLOCK; i++)
            *out++ = widen(in->scale) * (field(in->nibbles, i, 4, HALF) - 8);
}

static void decode_q4_1(const uint8_t *blocks, int count, float *out) {
    for (const q4_1 *in = (const q4_1 *)blocks; count-- > 0; in++)
        for (int i = 0; i < HR_BLOCK; i++)
            *out++ = widen(in->scale) * field(in->nibbles, i, 4, HALF) + widen(in->offset);
}

static void decode_q5_0(const uint8_t *blocks, int count, float *out) {
    for (const q5_0 *in = (const q5_0 *)blocks; count-- > 0; in++)
        for (int i = 0; i < HR_BLOCK; i++)
            *out++ = widen(in->scale) * (five_bits(in->nibbles, in->fifth_bits, i) - 16);
}

static void decode_q5_1(const uint8_t *blocks, int count, float *out) {
    for (const q5_1 *in = (const q5_1 *)blocks; count-- > 0; in++)
        for (int i = 0; i < HR_BLOCK; i++)
            *out++ =
                widen(in->scale) * five_bits(in->nibbles, in->fifth_bits, i) + widen(in->offset);
}

static void decode_q8_0(const uint8_t *blocks, int count, float *out) {
    for (const q8_0 *in = (const q8_0 *)blocks; count-- > 0; in++)
        for (int i = 0; i < HR_BLOCK; i++)
            *out++ = widen(in->scale) * in->values[i];
}

static void decode_q2_k(const uint8_t *blocks, int count, float *out) {
    for (const q2_k *in = (const q2_k *)blocks; count-- > 0; in++)
        for (int group = 0; group < 16; group++) {
            float scale = widen(in->scale) * (in->factors[group] & 15);
            float offset = widen(in->offset) * (in->factors[group] >> 4);
            for (int i = 16 * group; i < 16 * (group + 1); i++)
                *out++ = scale * field(in->pairs, i, 2, 32) - offset;
        }
}

static void decode_q3_k(const uint8_t *blocks, int count, float *out) {
    for (const q3_k *in = (const q3_k *)blocks; count-- > 0; in++)
        for (int group = 0; group < 16; group++) {
            int factor = field(in->factors, group, 4, 8) | field(in->factors + 8, group, 2, 4) << 4;
            float scale = widen(in->scale) * (factor - 32);
            for (int i = 16 * group; i < 16 * (group + 1); i++)
                *out++ =
                    scale * (field(in->pairs, i, 2, 32) + 4 * field(in->third_bits, i, 1, 32) - 4);
        }
}

// `which` is 0 for the scale's factor and 1 for the offset's. Those of the last four groups lie in
// the bits that the first four leave over.
static int k_factor(const k_head *head, int group, int which) {
    int shared = head->factors[4 * which + group % 4];
    return group < 4 ? shared & 63
                     : (head->factors[4 + group] >> 4 * which & 15) | shared >> 6 << 4;
}

static inline void decode_k(const k_head *head, const uint8_t *nibbles, const uint8_t *fifth_bits,
                            float *out) {
    for (int group = 0; group < 8; group++) {
        float scale = widen(head->scale) * k_factor(head, group, 0);
        float offset = widen(head->offset) * k_factor(head, group, 1);
        for (int i = 32 * group; i < 32 * (group + 1); i++) {
            int top = fifth_bits ? field(fifth_bits, i, 1, 32) : 0;
            out[i] = scale * (field(nibbles, i, 4, 32) | top << 4) - offset;
        }
    }
}

static void decode_q4_k(const uint8_t *blocks, int count, float *out) {
    for (const q4_k *in = (const q4_k *)blocks; count-- > 0; in++, out += SUPER)
        decode_k(&in->head, in->nibbles, NULL, out);
}

static void decode_q5_k(const uint8_t *blocks, int count, float *out) {
    for (const q5_k *in = (const q5_k *)blocks; count-- > 0; in++, out += SUPER)
        decode_k(&in->head, in->nibbles, in->fifth_bits, out);
}

static void decode_q6_k(const uint8_t *blocks, int count, float *out) {
    for (const q6_k *in = (const q6_k *)blocks; count-- > 0; in++)
        for (int group = 0; group < 16; group++) {
            float scale = widen(in->scale) * in->factors[group];
            for (int i = 16 * group; i < 16 * (group + 1); i++)
                *out++ = scale *
                         (field(in->nibbles, i, 4, 64) + 16 * field(in->top_pairs, i, 2, 32) - 32);
        }
}

static void repack_q4_0(const uint8_t *blocks, int count, void *panel, int row) {
    hr_q4_block *out = panel;
    for (const q4_0 *in = (const q4_0 *)blocks; count-- > 0; in++, out++) {
        out->scales[row] = bits_of(in->scale);
        for (int quad = 0; quad < HALF / 4; quad++)
            memcpy(out->values[quad][row], in->nibbles + 4 * quad, 4);
    }
}

static void repack_q5_0(const uint8_t *blocks, int count, void *panel, int row) {
    hr_q8_block *out = panel;
    for (const q5_0 *in = (const q5_0 *)blocks; count-- > 0; in++, out++) {
        out->scales[row] = bits_of(in->scale);
        for (int i = 0; i < HR_BLOCK; i++)
            out->values[i / 4][row][i % 4] =
                (int8_t)(five_bits(in->nibbles, in->fifth_bits, i) - 16);
    }
}

static void repack_q8_0(const uint8_t *blocks, int count, void *panel, int row) {
    hr_q8_block *out = panel;
    for (const q8_0 *in = (const q8_0 *)blocks; count-- > 0; in++, out++) {
        out->scales[row] = bits_of(in->scale);
        for (int quad = 0; quad < HR_BLOCK / 4; quad++)
            memcpy(out->values[quad][row], in->values + 4 * quad, 4);
    }
}

static void encode_f32(const float *values, int count, uint8_t *blocks) {
    memcpy(blocks, values, count * sizeof *values);
}

static void encode_f16(const float *values, int count, uint8_t *blocks) {
    for (int i = 0; i < count; i++)
        ((half *)blocks)[i] = half_of(hr_float_to_f16(values[i]));
}

static void encode_bf16(const float *values, int count, uint8_t *blocks) {
    for (int i = 0; i < count; i++)
        ((half *)blocks)[i] = half_of(hr_float_to_bf16(values[i]));
}

// Rounds as q8 tiles do, by packing a panel whose rows are the next blocks.
static void encode_q8_0(const float *values, int count, uint8_t *blocks) {
    q8_0 *out = (q8_0 *)blocks;
    for (int first = 0; first < count; first += HR_PANEL) {
        int taken = hr_min(HR_PANEL, count - first);
        float rows[HR_PANEL * HR_BLOCK] = {0};
        memcpy(rows, values + first * HR_BLOCK, taken * HR_BLOCK * sizeof *rows);
        hr_q8_block tile;
        hr_types[HR_Q8].pack(&tile, rows, HR_BLOCK, HR_BLOCK);
        for (int row = 0; row < taken; row++, out++) {
            out->scale = half_of(tile.scales[row]);
            for (int quad = 0; quad < HR_BLOCK / 4; quad++)
                memcpy(out->values + 4 * quad, tile.values[quad][row], 4);
        }
    }
}

static const hr_gguf_type types[] = {
    [HR_GGUF_F32] = {"F32", 1, sizeof(float), HR_F32, decode_f32, NULL, encode_f32},
    [HR_GGUF_F16] = {"F16", 1, sizeof(half), HR_F16, decode_f16, NULL, encode_f16},
    [HR_GGUF_BF16] = {"BF16", 1, sizeof(half), HR_BF16, decode_bf16, NULL, encode_bf16},
    [HR_GGUF_Q4_0] = {"Q4_0", HR_BLOCK, sizeof(q4_0), HR_Q4, decode_q4_0, repack_q4_0, NULL},
    [HR_GGUF_Q8_0] = {"Q8_0", HR_BLOCK, sizeof(q8_0), HR_Q8, decode_q8_0, repack_q8_0, encode_q8_0},
    [3] = {"Q4_1", HR_BLOCK, sizeof(q4_1), HR_Q8, decode_q4_1, NULL, NULL},
    [6] = {"Q5_0", HR_BLOCK, sizeof(q5_0), HR_Q8, decode_q5_0, repack_q5_0, NULL},
    [7] = {"Q5_1", HR_BLOCK, sizeof(q5_1), HR_Q8, decode_q5_1, NULL, NULL},
    [10] = {"Q2_K", SUPER, sizeof(q2_k), HR_Q8, decode_q2_k, NULL, NULL},
    [11] = {"Q3_K", SUPER, sizeof(q3_k), HR_Q8, decode_q3_k, NULL, NULL},
    [12] = {"Q4_K", SUPER, sizeof(q4_k), HR_Q8, decode_q4_k, NULL, NULL},
    [13] = {"Q5_K", SUPER, sizeof(q5_k), HR_Q8, decode_q5_k, NULL, NULL},
    [14] = {"Q6_K", SUPER, sizeof(q6_k), HR_Q8, decode_q6_k, NULL, NULL},
};

static const char *const unsupported[] = {
    [9] = "Q8_1",   [15] = "Q8_K",   [16] = "IQ2_XXS", [17] = "IQ2_XS", [18] = "IQ3_XXS",
    [19] = "IQ1_S", [20] = "IQ4_NL", [21] = "IQ3_S",   [22] = "IQ2_S",  [23] = "IQ4_XS",
    [24] = "I8",    [25] = "I16",    [26] = "I32",     [27] = "I64",    [28] = "F64",
    [29] = "IQ1_M", [34] = "TQ1_0",  [35] = "TQ2_0",   [39] = "MXFP4",  [40] = "NVFP4",
    [41] = "Q1_0",
};

bool hr_gguf_type_find(uint32_t id, const hr_gguf_type **type, hr_error *err) {
    static const char advice[] = "use the model's Q8_0, Q4_0 or F16 file";
    if (id < HR_COUNT(types) && types[id].name) {
        *type = &types[id];
        return true;
    }
    if (id < HR_COUNT(unsupported) && unsupported[id])
        return hr_reject(err, "the type %s is not supported; %s", unsupported[id], advice);
    return hr_reject(err, "the type number %u is unknown; %s", id, advice);
}

uint32_t hr_gguf_type_id(const hr_gguf_type *type) {
    return (uint32_t)(type - types);
}

const hr_gguf_type *hr_gguf_type_of(hr_type tiles) {
    static const int ids[HR_TYPE_COUNT] = {[HR_F32] = HR_GGUF_F32,
                                           [HR_F16] = HR_GGUF_F16,
                                           [HR_BF16] = HR_GGUF_BF16,
                                           [HR_Q8] = HR_GGUF_Q8_0,
                                           [HR_Q4] = HR_GGUF_Q4_0};
    return &types[ids[tiles]];
}

void hr_gguf_decode(const hr_gguf_type *type, const uint8_t *row, int first, int count,
                    float *out) {
    for (int length = type->block_cols, taken; count > 0; first += taken, count -= taken) {
        const uint8_t *block = row + (size_t)(first / length) * type->block_bytes;
        int skipped = first % length;
        if (skipped == 0 && count >= length) {
            taken = count / length * length;
            type->decode(block, count / length, out);
        } else {
            float whole[SUPER];
            taken = hr_min(count, length - skipped);
            type->decode(block, 1, whole);
            memcpy(out, whole + skipped, taken * sizeof *out);
        }
        out += taken;
    }
}
