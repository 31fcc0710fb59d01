// The three products of a tiled matrix W, blocked for the caches and split over threads.
// How they are split never changes a result.
#ifndef HR_NN_MATMUL_H
#define HR_NN_MATMUL_H

#include "nn/view.h"

// The floats of scratch that each thread needs.
enum { HR_MATMUL_SCRATCH = 76 * 1024 };

// Scratch for the inputs of quantised matrices: [rows, blocks] in each form.
typedef struct {
    uint8_t *forms[HR_INPUT_FORMS];
} hr_quantized;

hr_quantized hr_quantized_take(hr_arena *arena, int rows, int most_cols);
// From this row on, for inputs that all have `cols` columns.
hr_quantized hr_quantized_from(hr_quantized all, int row, int cols);

// A block of rows by a range of panels: one thread's share of a product.
typedef struct {
    int row, rows, panel, panels;
} hr_tile;

typedef struct {
    int rows, panels, row_parts, panel_parts;
} hr_tiling;

// Tiles of at most this size, and enough of them to keep the threads level.
hr_tiling hr_tiling_split(int rows, int most_rows, int panels, int most_panels, int threads);
// Tiles whose weights fit L2.
hr_tiling hr_matmul_tiling(const hr_matrix *weight, int rows, int threads);
hr_tile hr_tiling_tile(const hr_tiling *tiling, int index);

static inline int hr_tiling_count(const hr_tiling *tiling) {
    return tiling->row_parts * tiling->panel_parts;
}

// One tile of out[rows, W.rows] = in[rows, W.cols] Wᵀ.
// A quantised matrix reads `quantized` in place of `in`.
void hr_matmul_tile(const hr_matrix *weight, hr_tile tile, hr_view out, hr_view in,
                    const hr_quantized *quantized, bool accumulate);

// For hr_workers.words.
size_t hr_matmul_words_bytes(int rows);
// d_in[rows, W.cols] = d_out[rows, W.rows] W
// With a quantised W, whose own rounding is far coarser, it is done in words where they are faster.
void hr_matmul_backward(const hr_workers *workers, const hr_matrix *weight, int rows, hr_view d_in,
                        hr_view d_out, bool accumulate);
// W.gradient += d_outᵀ in. Does nothing for a frozen matrix.
void hr_matmul_gradient(const hr_workers *workers, const hr_matrix *weight, int rows, hr_view d_out,
                        hr_view in);

// A row of W, as an embedding reads it, and its gradient.
void hr_matrix_read_row(const hr_matrix *matrix, int row, float *out);
void hr_matrix_add_row_gradient(const hr_matrix *matrix, int row, const float *gradient);

#endif
