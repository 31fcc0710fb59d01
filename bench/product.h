// One f32 product of a linear layer, set up once for Headrace and twice for OpenBLAS.
#ifndef HR_BENCH_PRODUCT_H
#define HR_BENCH_PRODUCT_H

#include "nn/view.h"

// Sums of up to this many terms are exact, in any order, for the values that are drawn.
enum { MOST_TERMS = 1 << 18 };

typedef enum {
    FORWARD,  // out = in Wᵀ
    BACKWARD, // d_in = d_out W
    GRADIENT, // d_W += d_outᵀ in
    PRODUCT_KINDS
} product_kind;

// OpenBLAS gets the weights both as [outputs, inputs] and as [inputs, outputs].
typedef enum { OURS, BLAS_PLAIN, BLAS_TRANSPOSED, CONTENDERS } contender;

typedef struct {
    hr_view in, out, weight; // each also stands for its gradient
} operands;

// Fill in the first five fields.
typedef struct {
    product_kind kind;
    int rows, outputs, inputs;
    hr_workers workers; // its team
    operands operands[CONTENDERS];
    float *row_buffers[2];
    hr_arena arena;
} product;

// Draws the operands, and fails unless every contender gives the same result. Close it either way.
bool product_open(product *self, hr_error *err);
void product_close(product *self);
void product_run(const product *self, contender who);

#endif
