// RMSNorm, and LayerNorm, which first takes away the mean.
#ifndef HR_NN_NORM_H
#define HR_NN_NORM_H

#include "nn/view.h"

typedef struct {
    hr_vector weight, bias;
    int width;
    float epsilon;
    bool centered;
    bool adds_one; // to its weight
} hr_norm;

// One row. `out` may be `in`.
void hr_norm_row(const hr_norm *norm, float *out, const float *in);
// Replaces the gradient of the output by that of the input.
void hr_norm_row_backward(const hr_norm *norm, float *gradient, const float *in);
// Adds one row's share to the gradients of weight and bias, if they train. Not for threads.
void hr_norm_row_gradient(const hr_norm *norm, const float *d_out, const float *in);

void hr_norm_forward(hr_team *team, const hr_norm *norm, int rows, hr_view out, hr_view in);
// Adds to d_in, which is how a residual stream wants it. Spoils d_out.
void hr_norm_backward(hr_team *team, const hr_norm *norm, int rows, hr_view d_in, hr_view d_out,
                      hr_view in);

#endif
