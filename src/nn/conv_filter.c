// A filter to and from its transformed form.
#include "nn/conv_plan.h"

enum { SIDE = 3, TAPS = SIDE * SIDE, MOST_TURNED = 64 };

static double finite_point(int tile, int index) {
    if (index == tile && tile % 2 == 0)
        return 0;
    return hr_winograd_root(tile, index / 2) * (index % 2 ? -1 : 1);
}

// The filter is evaluated as a polynomial, and takes the divisors of Lagrange's interpolation.
static hr_winograd_filter map_of(hr_conv_shape shape, int columns) {
    hr_winograd_cut cut = hr_conv_cut(shape);
    hr_winograd_filter map = {.points = hr_conv_points(cut),
                              .count = columns * HR_PANEL,
                              .plane = hr_conv_filter_plane(shape)};
    for (int i = 0; i <= cut.tile; i++) {
        double point = finite_point(cut.tile, i), divisor = 1, power = 1;
        for (int other = 0; other <= cut.tile; other++)
            divisor *= other == i ? 1 : point - finite_point(cut.tile, other);
        for (int tap = 0; tap < SIDE; tap++, power *= point)
            map.factors[i][tap] = (float)(power / divisor);
    }
    map.factors[cut.tile + 1][SIDE - 1] = 1;
    return map;
}

size_t hr_conv_transformed_floats(hr_conv_shape shape) {
    int points = hr_conv_points(hr_conv_cut(shape));
    return points * points * hr_conv_filter_plane(shape);
}

void hr_conv_transform(hr_conv_shape shape, float *transformed, const float *filter) {
    hr_winograd_filter map = map_of(shape, shape.in);
    for (size_t out = 0; out < (size_t)shape.out; out += HR_PANEL)
        hr_kernels.winograd.expand(&map, transformed + out * shape.in,
                                   filter + out * TAPS * shape.in);
}

void hr_conv_transform_rounded(hr_conv_shape shape, float *transformed, const float *filter) {
    hr_conv_transform(shape, transformed, filter);
    if (!hr_conv_rounds(shape))
        return;
    // In place: a panel of words is smaller than the floats that it comes from.
    int points = hr_conv_points(hr_conv_cut(shape));
    size_t values = (size_t)shape.in / 2 * HR_PANEL;
    float *to = transformed;
    for (int plane = 0; plane < points * points; plane++) {
        const float *from = transformed + plane * hr_conv_filter_plane(shape);
        for (size_t out = 0; out < (size_t)shape.out; out += HR_PANEL) {
            hr_word_panel panel;
            hr_kernels.round_panel(&panel, from + out * shape.in, shape.in);
            memcpy(to, panel.values, values * sizeof *to);
            memcpy(to + values, panel.scales, sizeof panel.scales);
            to += hr_winograd_word_panel(shape.in);
        }
    }
}

// The backward pass is a convolution too, with the taps reversed and the channels exchanged.
void hr_conv_transform_backward(hr_conv_shape shape, float *transformed, const float *filter) {
    for (size_t in = 0; in < (size_t)shape.in; in += HR_PANEL) {
        for (int first = 0; first < shape.out; first += MOST_TURNED) {
            _Alignas(64) float taps[TAPS * MOST_TURNED * HR_PANEL];
            int columns = hr_min(shape.out - first, MOST_TURNED);
            for (int tap = 0; tap < TAPS; tap++)
                for (size_t out = 0; out < (size_t)columns; out += HR_PANEL)
                    hr_kernels.transpose(taps + ((TAPS - 1 - tap) * columns + out) * HR_PANEL,
                                         filter + (first + out) * TAPS * shape.in +
                                             (tap * shape.in + in) * HR_PANEL);
            hr_winograd_filter map = map_of(shape, columns);
            hr_kernels.winograd.expand(&map, transformed + in * shape.out + first * HR_PANEL, taps);
        }
    }
}

void hr_conv_add_gradient(hr_conv_shape shape, float *d_filter, const float *d_transformed) {
    hr_winograd_filter map = map_of(shape, shape.in);
    for (size_t out = 0; out < (size_t)shape.out; out += HR_PANEL)
        hr_kernels.winograd.expand_backward(&map, d_filter + out * TAPS * shape.in,
                                            d_transformed + out * shape.in);
}
