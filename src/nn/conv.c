// Boards are transformed down their columns, into a band for each point. Each band is then
// transformed along its rows, multiplied and transformed back while it is in the nearest cache.
#include "nn/conv_plan.h"

enum { PAGE_FLOATS = 1024, STAGGER = 9 * HR_PANEL };

// Rounds up so that planes start in different cache sets.
static size_t staggered(size_t floats) {
    return (floats + PAGE_FLOATS - STAGGER - 1) / PAGE_FLOATS * PAGE_FLOATS + STAGGER;
}

// For the boards that go through together.
typedef struct {
    hr_winograd_cut cut;
    int boards, points;
    size_t band, plane; // floats from one to the next
} layout;

static layout layout_of(hr_conv_shape shape, int boards) {
    hr_winograd_cut cut = hr_conv_cut(shape);
    int size = shape.size, channels = hr_max(shape.in, shape.out);
    size_t line = (size_t)boards * cut.tiles * channels;
    return (layout){cut, boards, hr_conv_points(cut), staggered(line * size),
                    staggered(line * cut.tiles)};
}

// The bands, and then the planes of one band with one to spare.
static size_t floats_of(const layout *l) {
    return l->points * l->band + (l->points + 1) * l->plane;
}

static int tiles_at(const layout *l, int point) {
    return point > l->cut.tile ? l->cut.wide : l->cut.tiles;
}

static hr_winograd_pass down_columns(const layout *l, int channels) {
    return (hr_winograd_pass){l->cut, l->boards, l->cut.size * channels, l->band};
}

static hr_winograd_pass along_rows(const layout *l, int point, int channels) {
    return (hr_winograd_pass){l->cut, l->boards * tiles_at(l, point), channels, l->plane};
}

// Enough that each weight serves 24 tiles, which hides the time to fetch it. Whole boards as tiles
// are large, and 12 do as well.
int hr_conv_best_boards(hr_conv_shape shape) {
    int tiles = hr_conv_cut(shape).tiles;
    return hr_min(hr_ceil_div(24, tiles * tiles), 12);
}

// Boards go through `usual` at a time, to stay in the cache, and a rest joins the last of them.
static int next_boards(int usual, int left) {
    return left < 2 * usual ? left : usual;
}

// The gradient reads and writes all its sums for each lot, so it takes larger ones.
static int gradient_boards(hr_conv_shape shape) {
    return hr_conv_best_boards(shape) * (hr_conv_cut(shape).tiles == 1 ? 2 : 1);
}

// For the gradient's two operands. The other passes keep rounded rows in the second half.
size_t hr_conv_scratch_floats(hr_conv_shape shape, int boards) {
    layout l = layout_of(shape, hr_min(boards, 2 * gradient_boards(shape) - 1));
    return 2 * floats_of(&l);
}

static void multiply(hr_conv_shape shape, int rows, float *out, const float *in,
                     const float *weights) {
    hr_kernels.gemm[HR_F32](&(hr_gemm){.a = in,
                                       .a_row = shape.in,
                                       .a_step = 1,
                                       .b = weights,
                                       .b_panel = shape.in * HR_PANEL * sizeof(float),
                                       .b_step = HR_PANEL * sizeof(float),
                                       .c = out,
                                       .c_row = shape.out,
                                       .c_panel = HR_PANEL,
                                       .rows = rows,
                                       .panels = shape.out / HR_PANEL,
                                       .depth = shape.in});
}

static void multiply_rounded(hr_conv_shape shape, int rows, float *out, const float *in,
                             const float *weights, float *spare) {
    int16_t *words = (int16_t *)spare;
    float *scales = spare + (size_t)rows * shape.in / 2;
    hr_kernels.winograd.round_rows(words, scales, in, rows, shape.in);
    hr_kernels.winograd.multiply_words(
        &(hr_winograd_product){words, scales, weights, out, rows, shape.in, shape.out});
}

static void convolve(hr_conv_shape shape, int boards, float *out, const float *in,
                     const float *weights, bool rounded, const hr_winograd_finish *finish,
                     float *bands) {
    const hr_winograd_kernels *kernels = &hr_kernels.winograd;
    layout l = layout_of(shape, boards);
    float *planes = bands + l.points * l.band, *spare = bands + floats_of(&l);
    hr_winograd_pass pass = down_columns(&l, shape.in);
    kernels->spread(&pass, bands, in);
    for (int y = 0; y < l.points; y++) {
        pass = along_rows(&l, y, shape.in);
        kernels->spread(&pass, planes + l.plane, bands + y * l.band);
        for (int x = 0; x < l.points; x++) {
            // Each product goes where the last one's input was, which is still in the cache.
            float *product = planes + x * l.plane;
            int rows = pass.lines * tiles_at(&l, x);
            if (rounded)
                multiply_rounded(shape, rows, product, product + l.plane, weights, spare);
            else
                multiply(shape, rows, product, product + l.plane, weights);
            weights += rounded ? hr_conv_word_plane(shape) : hr_conv_filter_plane(shape);
        }
        pass.width = shape.out;
        kernels->gather(&pass, bands + y * l.band, planes, NULL);
    }
    pass = down_columns(&l, shape.out);
    kernels->gather(&pass, out, bands, finish);
}

static void convolve_all(hr_conv_shape shape, int boards, float *out, const float *in,
                         const float *weights, bool rounded, hr_conv_finish finish,
                         float *scratch) {
    for (int first = 0, count; first < boards; first += count) {
        count = next_boards(hr_conv_best_boards(shape), boards - first);
        size_t point = (size_t)first * shape.size * shape.size, at = point * shape.out;
        hr_winograd_finish part = {finish.bias, shape.out,
                                   finish.residual ? finish.residual + at : NULL, finish.relu,
                                   finish.gate ? finish.gate + at : NULL};
        convolve(shape, count, out + at, in + point * shape.in, weights, rounded, &part, scratch);
    }
}

void hr_conv_forward(hr_conv_shape shape, int boards, float *out, const float *in,
                     const float *transformed, hr_conv_finish finish, float *scratch) {
    convolve_all(shape, boards, out, in, transformed, false, finish, scratch);
}

void hr_conv_forward_rounded(hr_conv_shape shape, int boards, float *out, const float *in,
                             const float *transformed, hr_conv_finish finish, float *scratch) {
    convolve_all(shape, boards, out, in, transformed, hr_conv_rounds(shape), finish, scratch);
}

void hr_conv_backward(hr_conv_shape shape, int boards, float *d_in, const float *d_out,
                      const float *transformed, hr_conv_finish finish, float *scratch) {
    hr_conv_forward((hr_conv_shape){shape.size, shape.out, shape.in}, boards, d_in, d_out,
                    transformed, finish, scratch);
}

static void sum_gradient(hr_conv_shape shape, int boards, float *d_weights, const float *d_out,
                         const float *in, float *bands) {
    const hr_winograd_kernels *kernels = &hr_kernels.winograd;
    layout l = layout_of(shape, boards);
    float *planes = bands + l.points * l.band;
    float *d_bands = bands + floats_of(&l), *d_planes = planes + floats_of(&l);
    hr_winograd_pass pass = down_columns(&l, shape.in), d_pass = down_columns(&l, shape.out);
    kernels->spread(&pass, bands, in);
    kernels->gather_backward(&d_pass, d_bands, d_out);
    for (int y = 0; y < l.points; y++) {
        pass = along_rows(&l, y, shape.in);
        d_pass = along_rows(&l, y, shape.out);
        kernels->spread(&pass, planes, bands + y * l.band);
        kernels->gather_backward(&d_pass, d_planes, d_bands + y * l.band);
        for (int x = 0; x < l.points; x++, d_weights += hr_conv_filter_plane(shape))
            hr_kernels.gemm[HR_F32](&(hr_gemm){.a = planes + x * l.plane,
                                               .a_row = 1,
                                               .a_step = shape.in,
                                               .b = d_planes + x * l.plane,
                                               .b_panel = HR_PANEL * sizeof(float),
                                               .b_step = shape.out * sizeof(float),
                                               .c = d_weights,
                                               .c_row = HR_PANEL,
                                               .c_panel = (size_t)shape.in * HR_PANEL,
                                               .rows = shape.in,
                                               .panels = shape.out / HR_PANEL,
                                               .depth = pass.lines * tiles_at(&l, x),
                                               .accumulate = true});
    }
}

void hr_conv_gradient(hr_conv_shape shape, int boards, float *d_transformed, const float *d_out,
                      const float *in, float *scratch) {
    for (int first = 0, count; first < boards; first += count) {
        count = next_boards(gradient_boards(shape), boards - first);
        size_t point = (size_t)first * shape.size * shape.size;
        sum_gradient(shape, count, d_transformed, d_out + point * shape.out, in + point * shape.in,
                     scratch);
    }
}
