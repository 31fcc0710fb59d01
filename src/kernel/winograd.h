// Winograd's transforms for filters of 3 taps, along one axis.
//
// A tile of n outputs takes n + 2 products: one at each of n + 1 finite points, and one at
// infinity, which only the last output needs. So a tile that is one narrower is the same tile
// without that product, and both kinds share a transformed filter: 9 = 5 + 4 wastes nothing.
#ifndef HR_KERNEL_WINOGRAD_H
#define HR_KERNEL_WINOGRAD_H

#include <stdbool.h>
#include <stddef.h>

enum { HR_WINOGRAD_WIDEST = 5, HR_WINOGRAD_POINTS = HR_WINOGRAD_WIDEST + 2 };

// The points are, in order: these roots, each followed by its negative; 0 if the tile is even;
// infinity. Of all eighths they amplify rounding least: over a square, 4.4 times for tiles of 4
// (the usual 1 and 2 give 7.8), and 8.6 times for tiles of 5.
static inline float hr_winograd_root(int tile, int pair) {
    static const float roots[HR_WINOGRAD_WIDEST + 1][HR_WINOGRAD_POINTS / 2] = {
        [2] = {1}, [4] = {0.625F, 1.625F}, [5] = {0.25F, 0.875F, 1.875F}};
    return roots[tile][pair];
}

// A line is cut into `wide` tiles of `tile` places (2, 4 or 5), and then tiles of one fewer.
typedef struct {
    int size, tile, tiles, wide;
} hr_winograd_cut;

// Between values[lines][size][width] and planes[point][tiles][lines][width]. The plane of infinity
// has only the wide tiles.
typedef struct {
    hr_winograd_cut cut;
    int lines, width; // the width is a multiple of 16
    size_t plane;     // floats from one to the next
} hr_winograd_pass;

// What is done to each value, in this order. Each part may be left out.
typedef struct {
    const float *bias; // is added, and repeats every `channels` values
    int channels;
    const float *residual; // is added
    bool relu;
    const float *gate; // the value is 0 where this is not above 0
} hr_winograd_finish;

typedef struct {
    // Inputs, with a zero beyond each end of a line.
    void (*spread)(const hr_winograd_pass *pass, float *planes, const float *values);
    // Outputs, from the products. The residual and the gate may be the values.
    void (*gather)(const hr_winograd_pass *pass, float *values, const float *planes,
                   const hr_winograd_finish *finish);
    void (*gather_backward)(const hr_winograd_pass *pass, float *d_planes, const float *d_values);
} hr_winograd_kernels;

#endif
