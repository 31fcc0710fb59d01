// A filter to and from its transformed form, which is one small matrix product.
#include "nn/conv_plan.h"

enum { SIDE = 3, TAPS = SIDE * SIDE, SQUARE = HR_PANEL * HR_PANEL };

typedef struct {
    int planes;
    float factors[HR_WINOGRAD_POINTS * HR_WINOGRAD_POINTS][TAPS];
} filter_map;

static double finite_point(int tile, int index) {
    if (index == tile && tile % 2 == 0)
        return 0;
    return hr_winograd_root(tile, index / 2) * (index % 2 ? -1 : 1);
}

// The filter is evaluated as a polynomial, and takes the divisors of Lagrange's interpolation.
static filter_map map_of(int size) {
    hr_winograd_cut cut = hr_conv_cut(size);
    double axis[HR_WINOGRAD_POINTS][SIDE] = {{0}};
    for (int i = 0; i <= cut.tile; i++) {
        double point = finite_point(cut.tile, i), factor = 1;
        for (int other = 0; other <= cut.tile; other++)
            factor /= other == i ? 1 : point - finite_point(cut.tile, other);
        for (int tap = 0; tap < SIDE; tap++, factor *= point)
            axis[i][tap] = factor;
    }
    axis[cut.tile + 1][SIDE - 1] = 1;
    int points = hr_conv_points(cut);
    filter_map map = {.planes = points * points};
    for (int y = 0; y < points; y++)
        for (int x = 0; x < points; x++)
            for (int tap = 0; tap < TAPS; tap++)
                map.factors[y * points + x][tap] =
                    (float)(axis[y][tap / SIDE] * axis[x][tap % SIDE]);
    return map;
}

size_t hr_conv_transformed_floats(hr_conv_shape shape) {
    int points = hr_conv_points(hr_conv_cut(shape.size));
    return points * points * hr_conv_filter_plane(shape);
}

// From taps[9][columns][16] to [columns][16] in each plane.
static void transform_panel(const filter_map *map, float *planes, size_t plane, const float *taps,
                            int columns) {
    hr_kernels.gemm[HR_F32](&(hr_gemm){.a = map->factors[0],
                                       .a_row = TAPS,
                                       .a_step = 1,
                                       .b = taps,
                                       .b_panel = HR_PANEL * sizeof(float),
                                       .b_step = columns * HR_PANEL * sizeof(float),
                                       .c = planes,
                                       .c_row = plane,
                                       .c_panel = HR_PANEL,
                                       .rows = map->planes,
                                       .panels = columns,
                                       .depth = TAPS});
}

void hr_conv_transform(hr_conv_shape shape, float *transformed, const float *filter) {
    filter_map map = map_of(shape.size);
    for (size_t out = 0; out < (size_t)shape.out; out += HR_PANEL)
        transform_panel(&map, transformed + out * shape.in, hr_conv_filter_plane(shape),
                        filter + out * TAPS * shape.in, shape.in);
}

// The backward pass is a convolution too, with the taps reversed and the channels exchanged.
void hr_conv_transform_backward(hr_conv_shape shape, float *transformed, const float *filter) {
    filter_map map = map_of(shape.size);
    for (size_t in = 0; in < (size_t)shape.in; in += HR_PANEL) {
        for (size_t out = 0; out < (size_t)shape.out; out += HR_PANEL) {
            _Alignas(64) float taps[TAPS][SQUARE];
            for (int tap = 0; tap < TAPS; tap++)
                hr_kernels.transpose(taps[TAPS - 1 - tap], filter + out * TAPS * shape.in +
                                                               (tap * shape.in + in) * HR_PANEL);
            transform_panel(&map, transformed + in * shape.out + out * HR_PANEL,
                            hr_conv_filter_plane(shape), taps[0], HR_PANEL);
        }
    }
}

void hr_conv_add_gradient(hr_conv_shape shape, float *d_filter, const float *d_transformed) {
    filter_map map = map_of(shape.size);
    size_t plane = hr_conv_filter_plane(shape);
    // A row of points at a time, since memory delivers only a few streams well.
    int points = hr_conv_points(hr_conv_cut(shape.size));
    for (size_t out = 0; out < (size_t)shape.out; out += HR_PANEL)
        for (int first = 0; first < map.planes; first += points)
            hr_kernels.gemm[HR_F32](&(hr_gemm){.a = map.factors[first],
                                               .a_row = 1,
                                               .a_step = TAPS,
                                               .b = d_transformed + first * plane + out * shape.in,
                                               .b_panel = HR_PANEL * sizeof(float),
                                               .b_step = plane * sizeof(float),
                                               .c = d_filter + out * TAPS * shape.in,
                                               .c_row = (size_t)shape.in * HR_PANEL,
                                               .c_panel = HR_PANEL,
                                               .rows = TAPS,
                                               .panels = shape.in,
                                               .depth = points,
                                               .accumulate = true});
}
