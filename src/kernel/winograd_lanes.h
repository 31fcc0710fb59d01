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

SPECIALISED lanes load(const float *from) {
    return *(const loose_lanes *)from;
}

SPECIALISED void store(float *to, lanes value) {
    *(loose_lanes *)to = value;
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

// One tile of every line: where it starts among the values and in a plane.
typedef struct {
    size_t value, product;
    bool wide, first, last;
} place;

SPECIALISED place place_of(const hr_winograd_pass *pass, int index) {
    const hr_winograd_cut *cut = &pass->cut;
    int start = index * (cut->tile - 1) + (index < cut->wide ? index : cut->wide);
    return (place){(size_t)start * pass->width, (size_t)index * pass->lines * pass->width,
                   index < cut->wide, index == 0, index == cut->tiles - 1};
}

SPECIALISED void spread_tile(const hr_winograd_pass *pass, float *to, const float *from, place at,
                             int tile, bool wide) {
    const ptrdiff_t width = pass->width, plane = pass->plane, gap = (pass->cut.size - 1) * width;
    const int count = tile - !wide, has_zero = tile % 2 == 0;
    for (int line = pass->lines; line > 0; line--, from += gap) {
        for (const float *end = from + width; from < end; from += LANES, to += LANES) {
            lanes inputs[HR_WINOGRAD_POINTS];
            inputs[0] = at.first ? splat(0) : load(from - width);
#pragma GCC unroll 8
            for (int i = 0; i < count; i++)
                inputs[i + 1] = load(from + i * width);
            inputs[count + 1] = at.last ? splat(0) : load(from + count * width);
#pragma GCC unroll 8
            for (int pair = 0; pair < (tile + 1) / 2; pair++) {
                lanes even = isolate(inputs + has_zero, tile, pair);
                lanes odd = isolate(inputs + has_zero + 1, tile, pair);
                store(to + 2 * pair * plane, add_scaled(odd, hr_winograd_root(tile, pair), even));
                store(to + (2 * pair + 1) * plane,
                      add_scaled(odd, -hr_winograd_root(tile, pair), even));
            }
            if (has_zero)
                store(to + tile * plane, isolate(inputs, tile, -1));
            if (wide)
                store(to + (tile + 1) * plane, isolate(inputs + has_zero, tile, -1));
        }
    }
}

SPECIALISED float power_of(int tile, int pair, int exponent) {
    float power = 1;
#pragma GCC unroll 8
    for (int i = 0; i < tile; i++)
        power *= i < exponent ? hr_winograd_root(tile, pair) : 1;
    return power;
}

SPECIALISED void sum_products(lanes *sums, const float *from, size_t plane, int tile, bool wide) {
#pragma GCC unroll 8
    for (int pair = 0; pair < (tile + 1) / 2; pair++) {
        lanes plus = load(from + 2 * pair * plane), minus = load(from + (2 * pair + 1) * plane);
        lanes by_parity[2] = {plus + minus, plus - minus};
#pragma GCC unroll 8
        for (int i = 0; i < tile - !wide; i++) {
            float power = power_of(tile, pair, i);
            if (pair > 0)
                sums[i] = add_scaled(sums[i], power, by_parity[i % 2]);
            else if (wide && i == tile - 1)
                sums[i] = add_scaled(load(from + (tile + 1) * plane), power, by_parity[i % 2]);
            else
                sums[i] = splat(power) * by_parity[i % 2];
        }
    }
    if (tile % 2 == 0)
        sums[0] += load(from + tile * plane);
}

SPECIALISED void gather_tile(const hr_winograd_pass *pass, float *values, const float *from,
                             place at, const hr_winograd_finish *given, int tile, bool wide) {
    const size_t width = pass->width, plane = pass->plane, gap = (pass->cut.size - 1) * width;
    const hr_winograd_finish finish = *given;
    const int count = tile - !wide;
    size_t to = at.value;
    for (int line = pass->lines, channel = 0; line > 0; line--, to += gap) {
        for (size_t end = to + width; to < end; to += LANES, from += LANES) {
            lanes sums[HR_WINOGRAD_WIDEST];
            sum_products(sums, from, plane, tile, wide);
            if (finish.bias) {
#pragma GCC unroll 8
                for (int i = 0; i < count; i++)
                    sums[i] += load(finish.bias + channel);
                channel = channel + LANES < finish.channels ? channel + LANES : 0;
            }
            if (finish.residual) {
#pragma GCC unroll 8
                for (int i = 0; i < count; i++) {
                    sums[i] += load(finish.residual + to + i * width);
                }
            }
            if (finish.relu) { // which keeps a NaN, so that a fault shows
#pragma GCC unroll 8
                for (int i = 0; i < count; i++) {
                    sums[i] = (lanes)((lane_bits)sums[i] & ~(sums[i] < splat(0)));
                }
            }
            if (finish.gate) {
#pragma GCC unroll 8
                for (int i = 0; i < count; i++) {
                    lane_bits open = load(finish.gate + to + i * width) > splat(0);
                    sums[i] = (lanes)((lane_bits)sums[i] & open);
                }
            }
#pragma GCC unroll 8
            for (int i = 0; i < count; i++)
                store(values + to + i * width, sums[i]);
        }
    }
}

SPECIALISED void gather_tile_backward(const hr_winograd_pass *pass, float *to, const float *from,
                                      int tile, bool wide) {
    const size_t width = pass->width, plane = pass->plane, gap = (pass->cut.size - 1) * width;
    const int count = tile - !wide;
    for (int line = pass->lines; line > 0; line--, from += gap) {
        for (const float *end = from + width; from < end; from += LANES, to += LANES) {
            lanes inputs[HR_WINOGRAD_WIDEST];
#pragma GCC unroll 8
            for (int i = 0; i < count; i++)
                inputs[i] = load(from + i * width);
#pragma GCC unroll 8
            for (int pair = 0; pair < (tile + 1) / 2; pair++) {
                lanes by_parity[2] = {inputs[0], inputs[1]};
#pragma GCC unroll 8
                for (int i = 2; i < count; i++) {
                    by_parity[i % 2] =
                        add_scaled(by_parity[i % 2], power_of(tile, pair, i - i % 2), inputs[i]);
                }
                float root = hr_winograd_root(tile, pair);
                store(to + 2 * pair * plane, add_scaled(by_parity[0], root, by_parity[1]));
                store(to + (2 * pair + 1) * plane, add_scaled(by_parity[0], -root, by_parity[1]));
            }
            if (tile % 2 == 0)
                store(to + tile * plane, inputs[0]);
            if (wide)
                store(to + (tile + 1) * plane, inputs[tile - 1]);
        }
    }
}

// Tiles of 2 are always wide.
#define FOR_EACH_TILE(function, ...)                                                               \
    for (int index = 0; index < pass->cut.tiles; index++) {                                        \
        const place at = place_of(pass, index);                                                    \
        if (pass->cut.tile == 2)                                                                   \
            function(pass, __VA_ARGS__, 2, true);                                                  \
        else if (pass->cut.tile == 4 && at.wide)                                                   \
            function(pass, __VA_ARGS__, 4, true);                                                  \
        else if (pass->cut.tile == 4)                                                              \
            function(pass, __VA_ARGS__, 4, false);                                                 \
        else if (at.wide)                                                                          \
            function(pass, __VA_ARGS__, 5, true);                                                  \
        else                                                                                       \
            function(pass, __VA_ARGS__, 5, false);                                                 \
    }

static void spread(const hr_winograd_pass *pass, float *planes, const float *values) {
    FOR_EACH_TILE(spread_tile, planes + at.product, values + at.value, at)
}

static void gather(const hr_winograd_pass *pass, float *values, const float *planes,
                   const hr_winograd_finish *finish) {
    FOR_EACH_TILE(gather_tile, values, planes + at.product, at, finish)
}

static void gather_backward(const hr_winograd_pass *pass, float *d_planes, const float *d_values) {
    FOR_EACH_TILE(gather_tile_backward, d_planes + at.product, d_values + at.value)
}

#endif
