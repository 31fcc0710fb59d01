// 3x3 convolutions over square boards with zeros around them, by Winograd's algorithm.
// Activations are [boards, size * size, channels], in f32. Every call uses one thread and never
// allocates: callers give each thread boards of its own, which then stay in its cache through all
// layers. A board's output does not depend on the others of its batch.
#ifndef HR_NN_CONV_H
#define HR_NN_CONV_H

#include <stdbool.h>
#include <stddef.h>

// Both counts of channels are multiples of 16.
typedef struct {
    int size, in, out;
} hr_conv_shape;

// A filter is a tiled f32 matrix (kernel/types.h) of `out` rows and [y][x][in] columns. The calls
// below take it transformed for one board size, as this many floats on a cache line.
size_t hr_conv_transformed_floats(hr_conv_shape shape);
// The scratch of any call on up to `boards` boards, on a cache line.
size_t hr_conv_scratch_floats(hr_conv_shape shape, int boards);
// How many boards a call should have to run at full speed.
int hr_conv_best_boards(hr_conv_shape shape);

void hr_conv_transform(hr_conv_shape shape, float *transformed, const float *filter);
// For hr_conv_backward.
void hr_conv_transform_backward(hr_conv_shape shape, float *transformed, const float *filter);

// What is done to each sum, in this order. Each part may be left out.
typedef struct {
    const float *bias;     // [channels] is added
    const float *residual; // is added. It has the shape of the output, and may be the output
    bool relu;
    const float
        *gate; // likewise; the output is 0 where this is not above 0, as a ReLU's gradient is
} hr_conv_finish;

void hr_conv_forward(hr_conv_shape shape, int boards, float *out, const float *in,
                     const float *transformed, hr_conv_finish finish, float *scratch);
void hr_conv_backward(hr_conv_shape shape, int boards, float *d_in, const float *d_out,
                      const float *transformed, hr_conv_finish finish, float *scratch);

// For inference: the same with products of 16-bit integers, where the CPU and the shape make those
// faster. Sums then move by about 0.1% of their typical size, and 0.5% on 7x7. The buffers are as
// large as above.
void hr_conv_transform_rounded(hr_conv_shape shape, float *transformed, const float *filter);
void hr_conv_forward_rounded(hr_conv_shape shape, int boards, float *out, const float *in,
                             const float *transformed, hr_conv_finish finish, float *scratch);

// The filter's gradient is summed in its transformed form, over any number of calls, and then added
// to the plain one once.
void hr_conv_gradient(hr_conv_shape shape, int boards, float *d_transformed, const float *d_out,
                      const float *in, float *scratch);
void hr_conv_add_gradient(hr_conv_shape shape, float *d_filter, const float *d_transformed);

#endif
