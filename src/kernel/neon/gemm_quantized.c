// Products with q8 and q4 tiles. Only this file is built for the dot-product extension.
#include "kernel/kernel.h"

#include <arm_neon.h>

#define SPECIALISED static inline __attribute__((always_inline))

enum { TILE_ROWS = 4, CACHE_LINE = 64 }; // 16 sums, 8 of inputs and the weights, of 32 registers

SPECIALISED size_t weight_bytes(hr_type type) {
    return type == HR_Q8 ? sizeof(hr_q8_block) : sizeof(hr_q4_block);
}

// The instruction's lane must be a literal.
SPECIALISED int32x4_t add_dot(int32x4_t sum, int8x16_t weights, int8x16_t inputs, int lane) {
    return lane == 0   ? vdotq_laneq_s32(sum, weights, inputs, 0)
           : lane == 1 ? vdotq_laneq_s32(sum, weights, inputs, 1)
           : lane == 2 ? vdotq_laneq_s32(sum, weights, inputs, 2)
                       : vdotq_laneq_s32(sum, weights, inputs, 3);
}

// Four columns of four rows, plus 8 for q4.
SPECIALISED int8x16_t load_quad(const void *block, int quad, int row, hr_type type) {
    if (type == HR_Q8)
        return vld1q_s8(((const hr_q8_block *)block)->values[quad][row]);
    uint8x16_t pairs = vld1q_u8(((const hr_q4_block *)block)->values[quad % 4][row]);
    return vreinterpretq_s8_u8(quad < 4 ? vandq_u8(pairs, vdupq_n_u8(15)) : vshrq_n_u8(pairs, 4));
}

SPECIALISED void add_products(int32x4_t sums[TILE_ROWS][4], int8x16_t inputs[TILE_ROWS][2],
                              const void *b, int rows, hr_type type) {
#pragma GCC unroll 16
    for (int i = 0; i < 16; i++) {
        int lane = i / 4, group = i % 4;
#pragma GCC unroll 2
        for (int half = 0; half < 2; half++) {
            int8x16_t weights = load_quad(b, 4 * half + lane, 4 * group, type);
#pragma GCC unroll 4
            for (int row = 0; row < rows; row++)
                sums[row][group] = add_dot(sums[row][group], weights, inputs[row][half], lane);
        }
    }
}

SPECIALISED void add_block(float *c, size_t c_row, const hr_byte_block *a, size_t a_row,
                           const void *b, int rows, hr_type type) {
    int32x4_t sums[TILE_ROWS][4];
    int8x16_t inputs[TILE_ROWS][2];
#pragma GCC unroll 4
    for (int row = 0; row < rows; row++) {
        inputs[row][0] = vld1q_s8(a[row * a_row].values);
        inputs[row][1] = vld1q_s8(a[row * a_row].values + 16);
#pragma GCC unroll 4
        for (int group = 0; group < 4; group++)
            sums[row][group] = vdupq_n_s32(type == HR_Q4 ? -8 * a[row * a_row].sum : 0);
    }
    add_products(sums, inputs, b, rows, type);
    float32x4_t scales[4];
#pragma GCC unroll 4
    for (int group = 0; group < 4; group++)
        scales[group] =
            vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16((const uint16_t *)b + 4 * group)));
#pragma GCC unroll 4
    for (int row = 0; row < rows; row++) {
        float input_scale = a[row * a_row].scale;
#pragma GCC unroll 4
        for (int group = 0; group < 4; group++) {
            float *out = c + row * c_row + 4 * group;
            vst1q_f32(out, vfmaq_f32(vld1q_f32(out), vcvtq_f32_s32(sums[row][group]),
                                     vmulq_n_f32(scales[group], input_scale)));
        }
    }
}

// Fetches `lines` cache lines from `ahead` on for each block that it computes.
SPECIALISED void gemm_tile(const hr_quantized_gemm *job, int first, int rows, int panel,
                           const char *ahead, int lines, hr_type type) {
    const size_t blocks = (size_t)job->blocks, c_row = job->c_row;
    const hr_byte_block *a = (const hr_byte_block *)job->a + first * blocks;
    const uint8_t *b = (const uint8_t *)job->b + panel * blocks * weight_bytes(type);
    float *c = job->c + first * c_row + panel * HR_PANEL;
    if (!job->accumulate)
        for (int row = 0; row < rows; row++)
            memset(c + row * c_row, 0, HR_PANEL * sizeof *c);
    for (size_t block = 0; block < blocks; block++, a++, b += weight_bytes(type)) {
        for (int line = 0; line < lines; line++, ahead += CACHE_LINE)
            HR_PREFETCH(ahead, HR_INTO_L2);
        add_block(c, c_row, a, blocks, b, rows, type);
    }
}

// A panel stays in L1 while all rows pass over it, and meanwhile the next one is fetched.
SPECIALISED void gemm(const hr_quantized_gemm *job, hr_type type) {
    if (job->rows == 0)
        return;
    size_t panel_bytes = job->blocks * weight_bytes(type);
    int strips = (job->rows + TILE_ROWS - 1) / TILE_ROWS;
    int lines = ((int)weight_bytes(type) / CACHE_LINE + strips) / strips;
    for (int panel = 0; panel < job->panels; panel++) {
        size_t fetched = 0;
        for (int first = 0; first < job->rows; first += TILE_ROWS) {
            const char *ahead = (const char *)job->b + (panel + 1) * panel_bytes + fetched;
            int left = job->rows - first, fetch = fetched < panel_bytes ? lines : 0;
            if (left >= 4)
                gemm_tile(job, first, 4, panel, ahead, fetch, type);
            else if (left == 3)
                gemm_tile(job, first, 3, panel, ahead, fetch, type);
            else if (left == 2)
                gemm_tile(job, first, 2, panel, ahead, fetch, type);
            else
                gemm_tile(job, first, 1, panel, ahead, fetch, type);
            fetched += (size_t)fetch * CACHE_LINE * job->blocks;
        }
    }
}

static void gemm_q8_4x16_neon(const hr_quantized_gemm *job) {
    gemm(job, HR_Q8);
}

static void gemm_q4_4x16_neon(const hr_quantized_gemm *job) {
    gemm(job, HR_Q4);
}

void hr_kernels_neon_gemm_quantized(hr_kernel_set *set) {
    set->gemm_quantized[HR_Q8][HR_INPUT_BYTES] = gemm_q8_4x16_neon;
    set->gemm_quantized[HR_Q4][HR_INPUT_BYTES] = gemm_q4_4x16_neon;
    set->input_form[HR_Q8] = HR_INPUT_BYTES;
}
