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

static void add_q8_block(float *c, const hr_input_block *a, const hr_q8_block *b) {
    for (int i = 0; i < HR_PANEL; i++) {
        int32_t sum = 0;
        for (int k = 0; k < HR_BLOCK; k++)
            sum += a->values[hr_input_place(k)] * b->values[k / 4][i][k % 4];
        c[i] += (float)sum * (a->scale * hr_f16_to_float(b->scales[i]));
    }
}

static void gemm_q8(const hr_gemm_q8 *job) {
    for (int panel = 0; panel < job->panels; panel++) {
        for (int row = 0; row < job->rows; row++) {
            float *c = job->c + row * job->c_row + panel * HR_PANEL;
            if (!job->accumulate)
                memset(c, 0, HR_PANEL * sizeof *c);
            for (int block = 0; block < job->blocks; block++)
                add_q8_block(c, &job->a[row * job->blocks + block],
                             &job->b[panel * job->blocks + block]);
        }
    }
}

static void quantize_inputs(hr_input_block *out, const float *in, int count) {
    for (int first = 0; first < count; first += HR_BLOCK, out++) {
        int size = count - first < HR_BLOCK ? count - first : HR_BLOCK;
        float largest = 0;
        for (int i = 0; i < size && !isnan(largest); i++)
            largest = fabsf(in[first + i]) <= largest ? largest : fabsf(in[first + i]);
        *out = (hr_input_block){.scale = largest / HR_INPUT_LIMIT};
        for (int i = 0; i < size && isnormal(out->scale); i++)
            out->values[hr_input_place(i)] = (int16_t)lrintf(in[first + i] * (1 / out->scale));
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

static void unpack_q8(float *out, const void *panel, int cols) {
    for (int col = 0; col < cols; col++) {
        const hr_q8_block *block = (const hr_q8_block *)panel + col / HR_BLOCK;
        int quad = col % HR_BLOCK / 4;
        for (int i = 0; i < HR_PANEL; i++)
            out[col * HR_PANEL + i] =
                hr_f16_to_float(block->scales[i]) * block->values[quad][i][col % 4];
    }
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
        .gemm_q8 = gemm_q8,
        .quantize_inputs = quantize_inputs,
        .unpack = {[HR_F32] = unpack_f32,
                   [HR_F16] = unpack_f16,
                   [HR_BF16] = unpack_bf16,
                   [HR_Q8] = unpack_q8},
        .transpose = transpose,
        .to_f16 = to_f16,
        .dot = dot,
        .max = max,
        .exp_sum = exp_sum,
        .sigmoid = sigmoid,
    };
}
