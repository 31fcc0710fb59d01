// What the networks are made of beside 3x3 convolutions, on one thread. Rows are hr_go_padded.
#ifndef HR_GO_NET_BLOCKS_H
#define HR_GO_NET_BLOCKS_H

#include "go/net/layers.h"

// out[rows, layer.out] = in[rows, layer.in] Wᵀ + bias
void hr_go_dense_forward(const hr_go_layer *layer, int rows, float *out, const float *in,
                         bool relu);
// Adds to `sums`, and with `accumulate` also to d_in.
void hr_go_dense_backward(const hr_go_layer *layer, const hr_go_layer *sums, int rows, float *d_in,
                          const float *d_out, const float *in, bool accumulate);

// Activations of [boards, points, width].
typedef struct {
    int boards, points, width;
} hr_go_planes;

// out[boards, 2 * width]: each channel's mean, and then each one's maximum.
void hr_go_pool_forward(hr_go_planes planes, float *out, const float *in);
void hr_go_pool_backward(hr_go_planes planes, float *d_in, const float *d_out, const float *in,
                         const float *out);

// Adds shift[boards, width] to every point of its board.
void hr_go_shift_forward(hr_go_planes planes, float *values, const float *shift, bool relu);
void hr_go_shift_backward(hr_go_planes planes, float *d_shift, const float *d_values);

void hr_go_relu_backward(float *d_out, const float *out, size_t count);
// sums[width] += each row of in[rows, width]
void hr_go_add_rows(float *sums, const float *in, int rows, int width);

#endif
