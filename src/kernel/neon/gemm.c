// Products with float tiles, and the unpacking and transposing that feed them.
#include "kernel/kernel.h"

#include <arm_neon.h>

#define SPECIALISED static inline __attribute__((always_inline))

enum { TILE_ROWS = 6 }; // 24 sums, 4 weights and the inputs, of 32 registers

SPECIALISED void load_column(float32x4_t out[4], const void *column, hr_type type) {
#pragma GCC unroll 2
    for (int half = 0; half < 2; half++) {
        if (type == HR_F32) {
            out[2 * half] = vld1q_f32((const float *)column + 8 * half);
            out[2 * half + 1] = vld1q_f32((const float *)column + 8 * half + 4);
            continue;
        }
        uint16x8_t narrow = vld1q_u16((const uint16_t *)column + 8 * half);
        if (type == HR_F16) {
            out[2 * half] = vcvt_f32_f16(vget_low_f16(vreinterpretq_f16_u16(narrow)));
            out[2 * half + 1] = vcvt_high_f32_f16(vreinterpretq_f16_u16(narrow));
        } else {
            uint32x4_t pairs = vreinterpretq_u32_u16(narrow);
            out[half] = vreinterpretq_f32_u32(vshlq_n_u32(pairs, 16));
            out[half + 2] = vreinterpretq_f32_u32(vandq_u32(pairs, vdupq_n_u32(0xffff0000)));
        }
    }
}

SPECIALISED void gemm_tile(const hr_gemm *job, int first, int rows, int panel, int panels,
                           hr_type type) {
    const size_t a_row = job->a_row, a_step = job->a_step, b_panel = job->b_panel;
    const size_t b_step = job->b_step, c_row = job->c_row, c_panel = job->c_panel;
    const ptrdiff_t b_next = job->b_next;
    const float *a = job->a + first * a_row;
    const uint8_t *b = (const uint8_t *)job->b + panel * b_panel;
    float *c = job->c + first * c_row + panel * c_panel;
    float32x4_t sums[TILE_ROWS][4], column[4]; // the sums by panel, then by row
#pragma GCC unroll 6
    for (int i = 0; i < rows * panels; i++)
#pragma GCC unroll 4
        for (int j = 0; j < 4; j++)
            sums[i][j] = job->accumulate
                             ? vld1q_f32(c + i % rows * c_row + i / rows * c_panel + 4 * j)
                             : vdupq_n_f32(0);
    for (int k = job->depth; k > 0; k--, a += a_step, b += b_step) {
#pragma GCC unroll 4
        for (int i = 0; i < panels; i++)
            if (type == HR_F16)
                HR_PREFETCH(b + b_next + i * b_panel, HR_INTO_L2);
#pragma GCC unroll 6
        for (int i = 0; i < rows * panels; i++) {
            if (i % rows == 0)
                load_column(column, b + i / rows * b_panel, type);
#pragma GCC unroll 4
            for (int j = 0; j < 4; j++)
                sums[i][j] = vfmaq_n_f32(sums[i][j], column[j], a[i % rows * a_row]);
        }
    }
#pragma GCC unroll 6
    for (int i = 0; i < rows * panels; i++)
#pragma GCC unroll 4
        for (int j = 0; j < 4; j++)
            vst1q_f32(c + i % rows * c_row + i / rows * c_panel + 4 * j, sums[i][j]);
}

// One or two rows have too few sums to hide their latency, so they take two panels at a time.
SPECIALISED void gemm_strip(const hr_gemm *job, int first, int rows, hr_type type) {
    int panel = 0;
    for (; rows <= 2 && panel + 2 <= job->panels; panel += 2)
        gemm_tile(job, first, rows, panel, 2, type);
    for (; panel < job->panels; panel++)
        gemm_tile(job, first, rows, panel, 1, type);
}

SPECIALISED void gemm(const hr_gemm *job, hr_type type) {
    for (int first = 0; first < job->rows; first += TILE_ROWS) {
        int left = job->rows - first;
        if (left >= 6)
            gemm_strip(job, first, 6, type);
        else if (left == 5)
            gemm_strip(job, first, 5, type);
        else if (left == 4)
            gemm_strip(job, first, 4, type);
        else if (left == 3)
            gemm_strip(job, first, 3, type);
        else if (left == 2)
            gemm_strip(job, first, 2, type);
        else
            gemm_strip(job, first, 1, type);
    }
}

static void gemm_f32_6x16_neon(const hr_gemm *job) {
    gemm(job, HR_F32);
}

static void gemm_f16_6x16_neon(const hr_gemm *job) {
    gemm(job, HR_F16);
}

static void gemm_bf16_6x16_neon(const hr_gemm *job) {
    gemm(job, HR_BF16);
}

SPECIALISED void unpack(float *out, const uint16_t *panel, int cols, hr_type type) {
    for (int col = 0; col < cols; col++) {
        float32x4_t column[4];
        load_column(column, panel + col * HR_PANEL, type);
        for (int j = 0; j < 4; j++)
            vst1q_f32(out + col * HR_PANEL + 4 * j, column[j]);
    }
}

static void unpack_f16_neon(float *out, const void *panel, int cols) {
    unpack(out, panel, cols, HR_F16);
}

static void unpack_bf16_neon(float *out, const void *panel, int cols) {
    unpack(out, panel, cols, HR_BF16);
}

static inline void transpose_4x4(float *out, const float *in) {
    float32x4x2_t even = vzipq_f32(vld1q_f32(in), vld1q_f32(in + 2 * HR_PANEL));
    float32x4x2_t odd = vzipq_f32(vld1q_f32(in + HR_PANEL), vld1q_f32(in + 3 * HR_PANEL));
    for (int half = 0; half < 2; half++, out += 2 * HR_PANEL) {
        vst1q_f32(out, vzip1q_f32(even.val[half], odd.val[half]));
        vst1q_f32(out + HR_PANEL, vzip2q_f32(even.val[half], odd.val[half]));
    }
}

static void transpose_16x16_neon(float *out, const float *in) {
    for (int col = 0; col < HR_PANEL; col += 4)
        for (int row = 0; row < HR_PANEL; row += 4)
            transpose_4x4(out + col * HR_PANEL + row, in + row * HR_PANEL + col);
}

void hr_kernels_neon_gemm(hr_kernel_set *set) {
    set->gemm[HR_F32] = gemm_f32_6x16_neon;
    set->gemm[HR_F16] = gemm_f16_6x16_neon;
    set->gemm[HR_BF16] = gemm_bf16_6x16_neon;
    set->unpack[HR_F16] = unpack_f16_neon;
    set->unpack[HR_BF16] = unpack_bf16_neon;
    set->transpose = transpose_16x16_neon;
}
