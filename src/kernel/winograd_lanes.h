// The kernels of winograd.h for vectors of any width. Each instruction set includes this after it
// defines the vector type `lanes`, splat(x) and multiply_add(a, b, c).
#ifndef HR_KERNEL_WINOGRAD_LANES_H
#define HR_KERNEL_WINOGRAD_LANES_H

#include "kernel/kernel.h"

// Inlined with a constant tile, so that loops unroll and coefficients fold.
#define SPECIALISED static inline __attribute__((always_inline))

enum { LANES = sizeof(lanes) / sizeof(float) };

typedef int32_t lane_bits __attribute__((vector_size(sizeof(lanes))));
typedef float loose_lanes __attribute__((vector_size(sizeof(lanes)), aligned(sizeof(float))));

// These two step on. The empty assembly keeps GCC from giving each offset a register, and spilling.
SPECIALISED lanes take(const float **from, size_t step) {
    lanes value = *(const loose_lanes *)*from;
    *from += step;
    __asm__("" : "+r"(*from));
    return value;
}

SPECIALISED void put(float **to, size_t step, lanes value) {
    *(loose_lanes *)*to = value;
    *to += step;
    __asm__("" : "+r"(*to));
}

SPECIALISED lanes add_scaled(lanes sum, float factor, lanes value) {
    return factor == 1 ? sum + value : multiply_add(splat(factor), value, sum);
}

// Takes every other input, and sums them with the coefficients of the product of x^2 - root^2 over
// all pairs but one. That polynomial vanishes at the other points.
SPECIALISED lanes isolate(const lanes *inputs, int tile, int spared) {
    float factors[HR_WINOGRAD_POINTS / 2 + 1] = {1}; // from the highest power down
    int degree = 0;
#pragma GCC unroll 8
    for (int pair = 0; pair < (tile + 1) / 2; pair++) {
        float square =
            pair == spared ? 0 : hr_winograd_root(tile, pair) * hr_winograd_root(tile, pair);
#pragma GCC unroll 8
        for (int i = (tile + 1) / 2; i > 0; i--)
            factors[i] -= square * factors[i - 1];
        degree += pair != spared;
    }
    lanes sum = inputs[2 * degree];
#pragma GCC unroll 8
    for (int i = 1; i <= degree; i++) {
        sum = add_scaled(sum, factors[i], inputs[2 * (degree - i)]);
    }
    return sum;
}

SPECIALISED float power_of(int tile, int pair, int exponent) {
    float power = 1;
#pragma GCC unroll 8
    for (int i = 0; i < tile; i++)
        power *= i < exponent ? hr_winograd_root(tile, pair) : 1;
    return power;
}

// Goes through a tile's first place in every line. As one loop, it loads its constants only once.
typedef struct {
    size_t value, product, line_end, end, width, stride, plane;
} walk;

SPECIALISED walk walk_of(const hr_winograd_pass *pass, int index) {
    const hr_winograd_cut *cut = &pass->cut;
    size_t width = pass->width, products = pass->lines * width;
    size_t value = (index * (cut->tile - 1) + (index < cut->wide ? index : cut->wide)) * width;
    return (walk){value, index * products,  value + width, (index + 1) * products,
                  width, cut->size * width, pass->plane};
}

SPECIALISED bool advance(walk *w) {
    w->value += LANES;
    if (w->value == w->line_end) {
        w->line_end += w->stride;
        w->value = w->line_end - w->width;
    }
    return (w->product += LANES) < w->end;
}

SPECIALISED void spread_tile(const hr_winograd_pass *pass, int index, float *planes,
                             const float *values, int tile, bool wide) {
    const int count = tile - !wide, has_zero = tile % 2 == 0;
    const bool first = index == 0, last = index == pass->cut.tiles - 1;
    walk w = walk_of(pass, index);
    do {
        const float *from = values + w.value;
        float *to = planes + w.product;
        lanes inputs[HR_WINOGRAD_POINTS];
        inputs[0] = inputs[count + 1] = splat(0);
        if (!first)
            inputs[0] = *(const loose_lanes *)(from - w.width);
#pragma GCC unroll 8
        for (int i = 1; i <= count; i++)
            inputs[i] = take(&from, w.width);
        if (!last)
            inputs[count + 1] = take(&from, 0);
#pragma GCC unroll 8
        for (int pair = 0; pair < (tile + 1) / 2; pair++) {
            lanes even = isolate(inputs + has_zero, tile, pair);
            lanes odd = isolate(inputs + has_zero + 1, tile, pair);
            put(&to, w.plane, add_scaled(odd, hr_winograd_root(tile, pair), even));
            put(&to, w.plane, add_scaled(odd, -hr_winograd_root(tile, pair), even));
        }
        if (has_zero)
            put(&to, w.plane, isolate(inputs, tile, -1));
        if (wide)
            put(&to, w.plane, isolate(inputs + has_zero, tile, -1));
    } while (advance(&w));
}

SPECIALISED void sum_products(lanes *sums, const float *from, size_t plane, int tile, bool wide) {
#pragma GCC unroll 8
    for (int pair = 0; pair < (tile + 1) / 2; pair++) {
        lanes plus = take(&from, plane), minus = take(&from, plane);
        lanes by_parity[2] = {plus + minus, plus - minus};
#pragma GCC unroll 8
        for (int i = 0; i < tile - !wide; i++) {
            float power = power_of(tile, pair, i);
            if (pair > 0)
                sums[i] = add_scaled(sums[i], power, by_parity[i % 2]);
            else
                sums[i] = splat(power) * by_parity[i % 2];
        }
    }
    if (tile % 2 == 0)
        sums[0] += take(&from, plane);
    if (wide)
        sums[tile - 1] += take(&from, plane);
}

SPECIALISED void gather_tile(const hr_winograd_pass *pass, int index, float *values,
                             const float *planes, int tile, bool wide) {
    walk w = walk_of(pass, index);
    do {
        lanes sums[HR_WINOGRAD_WIDEST];
        sum_products(sums, planes + w.product, w.plane, tile, wide);
        float *to = values + w.value;
#pragma GCC unroll 8
        for (int i = 0; i < tile - !wide; i++)
            put(&to, w.width, sums[i]);
    } while (advance(&w));
}

SPECIALISED void finish_tile(const hr_winograd_pass *pass, int index, float *values,
                             const float *planes, const hr_winograd_finish *given, int tile,
                             bool wide) {
    const hr_winograd_finish finish = *given;
    const int count = tile - !wide;
    walk w = walk_of(pass, index);
    size_t channel = 0;
    do {
        lanes sums[HR_WINOGRAD_WIDEST];
        sum_products(sums, planes + w.product, w.plane, tile, wide);
        if (finish.bias) {
            lanes bias = *(const loose_lanes *)(finish.bias + channel);
            channel = channel + LANES < (size_t)finish.channels ? channel + LANES : 0;
#pragma GCC unroll 8
            for (int i = 0; i < count; i++)
                sums[i] += bias;
        }
        if (finish.residual) {
            const float *residual = finish.residual + w.value;
#pragma GCC unroll 8
            for (int i = 0; i < count; i++)
                sums[i] += take(&residual, w.width);
        }
        if (finish.relu) { // which keeps a NaN, so that a fault shows
#pragma GCC unroll 8
            for (int i = 0; i < count; i++)
                sums[i] = (lanes)((lane_bits)sums[i] & ~(sums[i] < splat(0)));
        }
        if (finish.gate) {
            const float *gate = finish.gate + w.value;
#pragma GCC unroll 8
            for (int i = 0; i < count; i++)
                sums[i] = (lanes)((lane_bits)sums[i] & (take(&gate, w.width) > splat(0)));
        }
        float *to = values + w.value;
#pragma GCC unroll 8
        for (int i = 0; i < count; i++)
            put(&to, w.width, sums[i]);
    } while (advance(&w));
}

SPECIALISED void gather_tile_backward(const hr_winograd_pass *pass, int index, float *d_planes,
                                      const float *d_values, int tile, bool wide) {
    const int count = tile - !wide;
    walk w = walk_of(pass, index);
    do {
        const float *from = d_values + w.value;
        float *to = d_planes + w.product;
        lanes inputs[HR_WINOGRAD_WIDEST];
#pragma GCC unroll 8
        for (int i = 0; i < count; i++)
            inputs[i] = take(&from, w.width);
#pragma GCC unroll 8
        for (int pair = 0; pair < (tile + 1) / 2; pair++) {
            lanes by_parity[2] = {inputs[0], inputs[1]};
#pragma GCC unroll 8
            for (int i = 2; i < count; i++)
                by_parity[i % 2] =
                    add_scaled(by_parity[i % 2], power_of(tile, pair, i - i % 2), inputs[i]);
            float root = hr_winograd_root(tile, pair);
            put(&to, w.plane, add_scaled(by_parity[0], root, by_parity[1]));
            put(&to, w.plane, add_scaled(by_parity[0], -root, by_parity[1]));
        }
        if (tile % 2 == 0)
            put(&to, w.plane, inputs[0]);
        if (wide)
            put(&to, w.plane, inputs[tile - 1]);
    } while (advance(&w));
}

// A function for each kind of tile: in a shared one, GCC allots registers badly.
#define DEFINE_TILE(name, tile, wide)                                                              \
    static void spread_##name(const hr_winograd_pass *pass, int index, float *to,                  \
                              const float *from) {                                                 \
        spread_tile(pass, index, to, from, tile, wide);                                            \
    }                                                                                              \
    static void gather_##name(const hr_winograd_pass *pass, int index, float *to,                  \
                              const float *from) {                                                 \
        gather_tile(pass, index, to, from, tile, wide);                                            \
    }                                                                                              \
    static void finish_##name(const hr_winograd_pass *pass, int index, float *to,                  \
                              const float *from, const hr_winograd_finish *finish) {               \
        finish_tile(pass, index, to, from, finish, tile, wide);                                    \
    }                                                                                              \
    static void backward_##name(const hr_winograd_pass *pass, int index, float *to,                \
                                const float *from) {                                               \
        gather_tile_backward(pass, index, to, from, tile, wide);                                   \
    }                                                                                              \
    static const tile_kernels name = {spread_##name, gather_##name, backward_##name, finish_##name}

typedef void tile_fn(const hr_winograd_pass *pass, int index, float *to, const float *from);

typedef struct {
    tile_fn *spread, *gather, *backward;
    void (*finish)(const hr_winograd_pass *pass, int index, float *to, const float *from,
                   const hr_winograd_finish *finish);
} tile_kernels;

DEFINE_TILE(wide_2, 2, true);
DEFINE_TILE(narrow_4, 4, false);
DEFINE_TILE(wide_4, 4, true);
DEFINE_TILE(narrow_5, 5, false);
DEFINE_TILE(wide_5, 5, true);
DEFINE_TILE(wide_7, 7, true);

static const tile_kernels *kernels_of(const hr_winograd_pass *pass, int index) {
    static const tile_kernels *const kinds[HR_WINOGRAD_WIDEST + 1][2] = {[2] = {NULL, &wide_2},
                                                                         [4] = {&narrow_4, &wide_4},
                                                                         [5] = {&narrow_5, &wide_5},
                                                                         [7] = {NULL, &wide_7}};
    return kinds[pass->cut.tile][index < pass->cut.wide];
}

static void spread(const hr_winograd_pass *pass, float *planes, const float *values) {
    for (int i = 0; i < pass->cut.tiles; i++)
        kernels_of(pass, i)->spread(pass, i, planes, values);
}

static void gather(const hr_winograd_pass *pass, float *values, const float *planes,
                   const hr_winograd_finish *finish) {
    for (int i = 0; i < pass->cut.tiles; i++) {
        if (finish)
            kernels_of(pass, i)->finish(pass, i, values, planes, finish);
        else
            kernels_of(pass, i)->gather(pass, i, values, planes);
    }
}

static void gather_backward(const hr_winograd_pass *pass, float *d_planes, const float *d_values) {
    for (int i = 0; i < pass->cut.tiles; i++)
        kernels_of(pass, i)->backward(pass, i, d_planes, d_values);
}

SPECIALISED lanes weigh(const float factors[3], lanes first, lanes second, lanes third) {
    return multiply_add(splat(factors[2]), third,
                        multiply_add(splat(factors[1]), second, splat(factors[0]) * first));
}

// Both take a row of points at a time, since memory serves only a few streams well.
static void expand(const hr_winograd_filter *given, float *planes, const float *taps) {
    const hr_winograd_filter f = *given;
    for (int y = 0; y < f.points; y++, planes += f.points * f.plane) {
        for (int i = 0; i < f.count; i += LANES) {
            lanes row[3];
#pragma GCC unroll 3
            for (int x = 0; x < 3; x++) {
                const float *from = taps + x * f.count + i;
                lanes top = take(&from, 3 * f.count), middle = take(&from, 3 * f.count);
                row[x] = weigh(f.factors[y], top, middle, take(&from, 0));
            }
            float *to = planes + i;
#pragma GCC unroll 1
            for (int x = 0; x < f.points; x++)
                put(&to, f.plane, weigh(f.factors[x], row[0], row[1], row[2]));
        }
    }
}

static void expand_backward(const hr_winograd_filter *given, float *d_taps, const float *d_planes) {
    const hr_winograd_filter f = *given;
    for (int y = 0; y < f.points; y++, d_planes += f.points * f.plane) {
        for (int i = 0; i < f.count; i += LANES) {
            lanes row[3] = {splat(0), splat(0), splat(0)};
            const float *from = d_planes + i;
#pragma GCC unroll 1
            for (int x = 0; x < f.points; x++) {
                lanes value = take(&from, f.plane);
#pragma GCC unroll 3
                for (int tap = 0; tap < 3; tap++)
                    row[tap] = multiply_add(splat(f.factors[x][tap]), value, row[tap]);
            }
            float *to = d_taps + i;
#pragma GCC unroll 9
            for (int tap = 0; tap < 9; tap++)
                put(&to, f.count,
                    multiply_add(splat(f.factors[y][tap / 3]), row[tap % 3],
                                 *(const loose_lanes *)to));
        }
    }
}

static const hr_winograd_kernels transforms = {.spread = spread,
                                               .gather = gather,
                                               .gather_backward = gather_backward,
                                               .expand = expand,
                                               .expand_backward = expand_backward};

#endif
