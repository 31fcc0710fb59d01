// Winograd's transforms for filters of 3 taps, along one axis.
//
// A tile of n outputs takes n + 2 products: one at each of n + 1 finite points, and one at
// infinity, which only the last output needs. So a tile that is one narrower is the same tile
// without that product, and both kinds share a transformed filter: 9 = 5 + 4 wastes nothing.
#ifndef HR_KERNEL_WINOGRAD_H
#define HR_KERNEL_WINOGRAD_H

#include "kernel/types.h"

enum { HR_WINOGRAD_WIDEST = 7, HR_WINOGRAD_POINTS = HR_WINOGRAD_WIDEST + 2 };

// The points are, in order: these roots, each followed by its negative; 0 if the tile is even;
// infinity. They are exact in a few bits, and chosen to amplify rounding little. Over a square, as
// a root mean square, that is 4.4 times for tiles of 4 (the usual 1 and 2 give 7.8), 8.6 times for
// tiles of 5 and 47 times for one of 7.
static inline float hr_winograd_root(int tile, int pair) {
    static const float roots[HR_WINOGRAD_WIDEST + 1][HR_WINOGRAD_POINTS / 2] = {
        [2] = {1},
        [4] = {0.625F, 1.625F},
        [5] = {0.25F, 0.875F, 1.875F},
        [7] = {0.25F, 0.6875F, 1.125F, 2.1875F}};
    return roots[tile][pair];
}

// A line is cut into `wide` tiles of `tile` places (2, 4, 5 or 7), and then, for 4 and 5, tiles of
// one fewer.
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

// Between taps[y][x][count] and planes[y point][x point][count].
typedef struct {
    float factors[HR_WINOGRAD_POINTS][3]; // of each tap, along either axis
    int points, count;                    // the count is a multiple of 16
    size_t plane;
} hr_winograd_filter;

// c[rows][out] from a[rows][in] and a tiled matrix. Both counts are multiples of 16.
typedef struct {
    const void *a;
    const float *scales; // of the rows, if they are words
    const float *b;
    float *c;
    int rows, in, out; // at least one row
} hr_winograd_product;

// The floats that a panel of words takes: it is an hr_word_panel without the unused values.
static inline size_t hr_winograd_word_panel(int depth) {
    return (size_t)(depth / 2 + 1) * HR_PANEL;
}

typedef struct {
    // Inputs, with a zero beyond each end of a line.
    void (*spread)(const hr_winograd_pass *pass, float *planes, const float *values);
    // Outputs, from the products. The finish may be NULL, and its residual and gate the values.
    void (*gather)(const hr_winograd_pass *pass, float *values, const float *planes,
                   const hr_winograd_finish *finish);
    void (*gather_backward)(const hr_winograd_pass *pass, float *d_planes, const float *d_values);
    void (*expand)(const hr_winograd_filter *filter, float *planes, const float *taps);
    // Adds to d_taps.
    void (*expand_backward)(const hr_winograd_filter *filter, float *d_taps, const float *d_planes);

    // These two are NULL in a set where they would not beat the f32 product.
    void (*multiply_words)(const hr_winograd_product *job);
    // Scales rows as words.h does, if their lengths are from 1e-15 to 1e19. It reads rows up to a
    // multiple of 4, and `scales` has room for twice that many.
    void (*round_rows)(int16_t *words, float *scales, const float *in, int rows, int depth);
} hr_winograd_kernels;

#endif
