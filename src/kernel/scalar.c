// The portable kernels, which the others are checked against.
#include "kernel/kernel.h"

#include <math.h>

static inline void widen(float *out, const void *column, hr_type type) {
    const uint16_t *narrow = column;
    if (type == HR_F32)
        memcpy(out, column, HR_PANEL * sizeof *out);
    else
        for (int i = 0; i < HR_PANEL; i++)
            out[i] = type == HR_F16 ? hr_f16_to_float(narrow[i])
                                    : hr_bf16_to_float(narrow[hr_bf16_place(i)]);
}

static inline void gemm(const hr_gemm *job, hr_type type) {
    for (int panel = 0; panel < job->panels; panel++) {
        const uint8_t *b = (const uint8_t *)job->b + panel * job->b_panel;
        for (int row = 0; row < job->rows; row++) {
            float *c = job->c + row * job->c_row + panel * job->c_panel;
            float sums[HR_PANEL] = {0}, column[HR_PANEL];
            if (job->accumulate)
                memcpy(sums, c, sizeof sums);
            for (int k = 0; k < job->depth; k++) {
                float a = job->a[row * job->a_row + k * job->a_step];
                widen(column, b + k * job->b_step, type);
                for (int i = 0; i < HR_PANEL; i++)
                    sums[i] += a * column[i];
            }
            memcpy(c, sums, sizeof sums);
        }
    }
}

static void gemm_f32(const hr_gemm *job) {
    gemm(job, HR_F32);
}

static void gemm_f16(const hr_gemm *job) {
    gemm(job, HR_F16);
}

static void gemm_bf16(const hr_gemm *job) {
    gemm(job, HR_BF16);
}

static inline int level_at(const void *block, hr_type type, int row, int column) {
    return type == HR_Q4 ? hr_q4_level(block, row, column)
                         : ((const hr_q8_block *)block)->values[column / 4][row][column % 4];
}

static inline void add_block(float *c, const void *a, hr_input_form form, const void *b,
                             hr_type type) {
    const hr_word_block *words = a;
    const hr_byte_block *bytes = a;
    const uint16_t *scales = b;
    float input_scale = form == HR_INPUT_WORDS ? words->scale : bytes->scale;
    for (int i = 0; i < HR_PANEL; i++) {
        int32_t sum = 0;
        for (int k = 0; k < HR_BLOCK; k++)
            sum += (form == HR_INPUT_WORDS ? words->values[hr_word_place(k)] : bytes->values[k]) *
                   level_at(b, type, i, k);
        c[i] += (float)sum * (input_scale * hr_f16_to_float(scales[i]));
    }
}

static inline void gemm_quantized(const hr_quantized_gemm *job, hr_type type, hr_input_form form) {
    size_t a_block = hr_input_block_bytes(form), b_block = hr_types[type].block_bytes;
    for (int panel = 0; panel < job->panels; panel++) {
        for (int row = 0; row < job->rows; row++) {
            float *c = job->c + row * job->c_row + panel * HR_PANEL;
            if (!job->accumulate)
                memset(c, 0, HR_PANEL * sizeof *c);
            for (int block = 0; block < job->blocks; block++)
                add_block(c, (const uint8_t *)job->a + (row * job->blocks + block) * a_block, form,
                          (const uint8_t *)job->b + (panel * job->blocks + block) * b_block, type);
        }
    }
}

static void gemm_q8_words(const hr_quantized_gemm *job) {
    gemm_quantized(job, HR_Q8, HR_INPUT_WORDS);
}

static void gemm_q8_bytes(const hr_quantized_gemm *job) {
    gemm_quantized(job, HR_Q8, HR_INPUT_BYTES);
}

static void gemm_q4_bytes(const hr_quantized_gemm *job) {
    gemm_quantized(job, HR_Q4, HR_INPUT_BYTES);
}

// Returns the scale.
static float round_block(int *levels, const float *in, int count, int limit) {
    float largest = 0;
    for (int i = 0; i < HR_BLOCK && i < count && !isnan(largest); i++)
        largest = fabsf(in[i]) <= largest ? largest : fabsf(in[i]);
    float scale = largest / (float)limit;
    for (int i = 0; i < HR_BLOCK; i++)
        levels[i] = i < count && isnormal(scale) ? (int)lrintf(in[i] * (1 / scale)) : 0;
    return scale;
}

static void quantize_words(void *out, const float *in, int count) {
    hr_word_block *block = out;
    for (int first = 0; first < count; first += HR_BLOCK, block++) {
        int levels[HR_BLOCK];
        block->scale = round_block(levels, in + first, count - first, HR_WORD_LIMIT);
        for (int i = 0; i < HR_BLOCK; i++)
            block->values[hr_word_place(i)] = (int16_t)levels[i];
    }
}

static void quantize_bytes(void *out, const float *in, int count) {
    hr_byte_block *block = out;
    for (int first = 0; first < count; first += HR_BLOCK, block++) {
        int levels[HR_BLOCK];
        *block =
            (hr_byte_block){.scale = round_block(levels, in + first, count - first, HR_BYTE_LIMIT)};
        for (int i = 0; i < HR_BLOCK; i++) {
            block->values[i] = (int8_t)levels[i];
            block->sum += levels[i];
        }
    }
}

static void gemm_words(const hr_word_gemm *job) {
    for (int row = 0; row < job->rows; row++) {
        for (int column = 0; column < job->panels * HR_PANEL; column++) {
            const hr_word_panel *b = &job->b[column / HR_PANEL];
            int32_t sum = 0;
            for (int k = 0; k < job->depth; k++)
                sum += job->a[row].values[k] * b->values[k / 2][column % HR_PANEL][k % 2];
            float *c = job->c + row * job->c_row + column;
            *c = (float)sum * b->scales[column % HR_PANEL] * job->a[row].scale +
                 (job->accumulate ? *c : 0);
        }
    }
}

// Returns the scale.
static float round_stretch(int16_t *levels, const float *in, size_t step, int depth) {
    uint32_t largest = 0;
    for (int k = 0; k < depth; k++) {
        uint32_t bits = hr_bits_from_float(fabsf(in[k * step]));
        largest = bits > largest ? bits : largest;
    }
    float unit = hr_word_unit(largest), squares = 0;
    for (int k = 0; k < depth; k++)
        squares += in[k * step] / unit * (in[k * step] / unit);
    float scale = hr_word_scale(squares, unit);
    for (int k = 0; k < depth + depth % 2; k++)
        levels[k] = (int16_t)(k < depth && isfinite(scale) ? lrintf(in[k * step] / scale) : 0);
    return scale;
}

static void round_row(hr_word_row *out, const float *in, int depth) {
    out->scale = round_stretch(out->values, in, 1, depth);
}

static void round_panel(hr_word_panel *out, const float *in, int depth) {
    for (int i = 0; i < HR_PANEL; i++) {
        int16_t levels[HR_WORD_DEPTH];
        out->scales[i] = round_stretch(levels, in + i, HR_PANEL, depth);
        for (int k = 0; k < depth + depth % 2; k++)
            out->values[k / 2][i][k % 2] = levels[k];
    }
}

static void unpack_f32(float *out, const void *panel, int cols) {
    memcpy(out, panel, cols * (HR_PANEL * sizeof *out));
}

static void unpack_f16(float *out, const void *panel, int cols) {
    for (int col = 0; col < cols; col++)
        widen(out + col * HR_PANEL, (const uint16_t *)panel + col * HR_PANEL, HR_F16);
}

static void unpack_bf16(float *out, const void *panel, int cols) {
    for (int col = 0; col < cols; col++)
        widen(out + col * HR_PANEL, (const uint16_t *)panel + col * HR_PANEL, HR_BF16);
}

static inline void unpack_quantized(float *out, const uint8_t *panel, int cols, hr_type type) {
    for (int col = 0; col < cols; col++) {
        const void *block = panel + col / HR_BLOCK * hr_types[type].block_bytes;
        for (int i = 0; i < HR_PANEL; i++)
            out[col * HR_PANEL + i] = hr_f16_to_float(((const uint16_t *)block)[i]) *
                                      (float)level_at(block, type, i, col % HR_BLOCK);
    }
}

static void unpack_q8(float *out, const void *panel, int cols) {
    unpack_quantized(out, panel, cols, HR_Q8);
}

static void unpack_q4(float *out, const void *panel, int cols) {
    unpack_quantized(out, panel, cols, HR_Q4);
}

static void transpose(float *out, const float *in) {
    for (int i = 0; i < HR_PANEL; i++)
        for (int j = 0; j < HR_PANEL; j++)
            out[i * HR_PANEL + j] = in[j * HR_PANEL + i];
}

static void to_f16(uint16_t *out, const float *in, int count) {
    for (int i = 0; i < count; i++)
        out[i] = hr_float_to_f16(in[i]);
}

static float dot(const float *a, const float *b, int count) {
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += (double)a[i] * b[i];
    return (float)sum;
}

static float max(const float *in, int count) {
    float largest = -INFINITY;
    for (int i = 0; i < count; i++)
        largest = in[i] > largest ? in[i] : largest;
    return largest;
}

static float exp_sum(float *out, const float *in, int count, float shift, float scale) {
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += out[i] = expf((in[i] - shift) * scale);
    return (float)sum;
}

static void sigmoid(float *out, const float *in, int count) {
    for (int i = 0; i < count; i++)
        out[i] = 1 / (1 + expf(-in[i]));
}

void hr_kernels_scalar(hr_kernel_set *set) {
    *set = (hr_kernel_set){
        .gemm = {[HR_F32] = gemm_f32, [HR_F16] = gemm_f16, [HR_BF16] = gemm_bf16},
        .gemm_quantized =
            {[HR_Q8] = {[HR_INPUT_WORDS] = gemm_q8_words, [HR_INPUT_BYTES] = gemm_q8_bytes},
             [HR_Q4] = {[HR_INPUT_BYTES] = gemm_q4_bytes}},
        .input_form = {[HR_Q8] = HR_INPUT_WORDS, [HR_Q4] = HR_INPUT_BYTES},
        .quantize = {[HR_INPUT_WORDS] = quantize_words, [HR_INPUT_BYTES] = quantize_bytes},
        .gemm_words = gemm_words,
        .round_row = round_row,
        .round_panel = round_panel,
        .unpack = {[HR_F32] = unpack_f32,
                   [HR_F16] = unpack_f16,
                   [HR_BF16] = unpack_bf16,
                   [HR_Q8] = unpack_q8,
                   [HR_Q4] = unpack_q4},
        .transpose = transpose,
        .to_f16 = to_f16,
        .dot = dot,
        .max = max,
        .exp_sum = exp_sum,
        .sigmoid = sigmoid,
    };
    hr_kernels_scalar_winograd(set);
}
