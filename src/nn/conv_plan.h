// How a convolution is cut into tiles, which its filter and its passes must agree on.
#ifndef HR_NN_CONV_PLAN_H
#define HR_NN_CONV_PLAN_H

#include "base/memory.h"
#include "kernel/kernel.h"
#include "nn/conv.h"

// The fewest tiles, and of those the narrowest.
static inline hr_winograd_cut hr_conv_cut(int size) {
    int tiles = hr_ceil_div(size, HR_WINOGRAD_WIDEST);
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

#endif
