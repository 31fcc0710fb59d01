// How a convolution is cut into tiles, which its filter and its passes must agree on.
#ifndef HR_NN_CONV_PLAN_H
#define HR_NN_CONV_PLAN_H

#include "base/memory.h"
#include "kernel/kernel.h"
#include "nn/conv.h"

// The fewest tiles of up to 5, and of those the narrowest. A 7x7 board is one tile, which spares a
// third of the products, unless its filters would be too large to stay in the last cache.
static inline hr_winograd_cut hr_conv_cut(hr_conv_shape shape) {
    int size = shape.size;
    int tiles = size == 7 && shape.in * shape.out <= 64 * 64 ? 1 : hr_ceil_div(size, 5);
    int tile = size == 2 ? 2 : hr_max(hr_ceil_div(size, tiles), 4);
    return (hr_winograd_cut){size, tile, tiles, size - tiles * (tile - 1)};
}

// Along one axis. Infinity is left out where no tile is wide.
static inline int hr_conv_points(hr_winograd_cut cut) {
    return cut.tile + 1 + (cut.wide > 0);
}

// A transformed filter has a tiled matrix for each [y point][x point], this many floats apart. The
// spare line keeps them in different cache sets.
static inline size_t hr_conv_filter_plane(hr_conv_shape shape) {
    return (size_t)shape.in * shape.out + HR_PANEL;
}

// Rounding a row must cost less than its product saves, and much less where the tile is the widest
// and amplifies the error most.
static inline bool hr_conv_rounds(hr_conv_shape shape) {
    int least = hr_conv_cut(shape).tile == HR_WINOGRAD_WIDEST ? 48 : 32;
    return hr_kernels.winograd.multiply_words && shape.in >= least && shape.in <= HR_WORD_DEPTH;
}

// Planes of words have no gaps, so that they are fetched as one stream.
static inline size_t hr_conv_word_plane(hr_conv_shape shape) {
    return shape.out / HR_PANEL * hr_winograd_word_panel(shape.in);
}

#endif
