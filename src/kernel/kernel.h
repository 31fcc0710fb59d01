// The inner loops: a table of scalar functions, which each instruction set overwrites.
// Kernels use one thread and never allocate. Every output is summed in one fixed order, whatever
// the shape of the call, so a row's result does not depend on the rows beside it.
#ifndef HR_KERNEL_KERNEL_H
#define HR_KERNEL_KERNEL_H

#include "base/error.h"
#include "kernel/winograd.h"
#include "kernel/words.h"

// bench/prefetch.py compares with a build that has none.
enum { HR_INTO_L2 = 2, HR_INTO_L1 = 3 };
#ifdef HR_NO_PREFETCH
#define HR_PREFETCH(address, cache) ((void)(address))
#else
#define HR_PREFETCH(address, cache) __builtin_prefetch(address, 0, cache)
#endif

// c[row][panel][0..16) = the sum over k of a[row][k] * b[panel][k][0..16).
// Strides are in bytes for b and in floats for a and c. They make this one product serve for
// forward, both gradients and attention.
typedef struct {
    const float *a;
    size_t a_row, a_step;
    const void *b;
    size_t b_panel, b_step;
    float *c;
    size_t c_row, c_panel;
    int rows, panels, depth;
    bool accumulate; // carry on from c, so that a sum may be cut anywhere along k
    // The distance to the b of the next call, or 0. Cache pages lie too far apart for the CPU to
    // guess, so f16 kernels may fetch from there.
    ptrdiff_t b_next;
} hr_gemm;

// The same for whole quantised panels and quantised inputs, with c[row][16 * panels].
typedef struct {
    const void *a; // [rows][blocks]
    const void *b; // [panels][blocks]
    float *c;
    size_t c_row;
    int rows, panels, blocks;
    bool accumulate;
} hr_quantized_gemm;

typedef struct {
    const char *name;
    void (*gemm[HR_Q8])(const hr_gemm *job); // by the type of b
    // By the type of b and the form of a. The scalar set has every pairing that any set uses.
    void (*gemm_quantized[HR_TYPE_COUNT][HR_INPUT_FORMS])(const hr_quantized_gemm *job);
    hr_input_form input_form[HR_TYPE_COUNT]; // the one to use
    // Pads the last block with zeros. A value that is not finite makes its block's scale so.
    void (*quantize[HR_INPUT_FORMS])(void *out, const float *in, int count);
    void (*gemm_words)(const hr_word_gemm *job);
    void (*round_row)(hr_word_row *out, const float *in, int depth);
    void (*round_panel)(hr_word_panel *out, const float *in, int depth); // from [depth][16]
    bool words_are_faster;                                               // than the f32 product
    // Widens a panel's columns, from the start of a block, to [cols][16]. `out` has room for
    // whole blocks.
    void (*unpack[HR_TYPE_COUNT])(float *out, const void *panel, int cols);
    // Of 16 x 16 floats.
    void (*transpose)(float *out, const float *in);
    void (*to_f16)(uint16_t *out, const float *in, int count);
    hr_winograd_kernels winograd;

    float (*dot)(const float *a, const float *b, int count);
    // A NaN may be passed over; exp_sum will meet it.
    float (*max)(const float *in, int count);
    // out = exp((in - shift) * scale), which must not exceed 1. Returns the sum. May be in place.
    float (*exp_sum)(float *out, const float *in, int count, float shift, float scale);
    // May be in place.
    void (*sigmoid)(float *out, const float *in, int count);
} hr_kernel_set;

// The set in use. Written only by hr_kernels_init, before threads start.
extern hr_kernel_set hr_kernels;

// Chooses the best set for this CPU, or the one that HEADRACE_ISA names.
bool hr_kernels_init(hr_error *err);
// Fails for a set that this build or this CPU lacks.
bool hr_kernels_select(hr_kernel_set *set, const char *name, hr_error *err);

// Each overwrites the functions that it has.
void hr_kernels_scalar(hr_kernel_set *set);
void hr_kernels_scalar_winograd(hr_kernel_set *set);
void hr_kernels_avx2_gemm(hr_kernel_set *set);
void hr_kernels_avx2_gemm_quantized(hr_kernel_set *set);
void hr_kernels_avx2_quantize(hr_kernel_set *set);
void hr_kernels_avx2_vector(hr_kernel_set *set);
void hr_kernels_avx2_winograd(hr_kernel_set *set);
void hr_kernels_avx2_winograd_words(hr_kernel_set *set);
void hr_kernels_avx2_words(hr_kernel_set *set);
void hr_kernels_avx512_gemm(hr_kernel_set *set);
void hr_kernels_avx512_gemm_quantized(hr_kernel_set *set);
void hr_kernels_avx512_words(hr_kernel_set *set);
void hr_kernels_neon_gemm(hr_kernel_set *set);
void hr_kernels_neon_gemm_quantized(hr_kernel_set *set);
void hr_kernels_neon_quantize(hr_kernel_set *set);
void hr_kernels_neon_vector(hr_kernel_set *set);

#endif
