// What blocks compute on: rows of floats, tiled matrices, and threads. None owns its memory.
#ifndef HR_NN_VIEW_H
#define HR_NN_VIEW_H

#include "base/memory.h"
#include "base/pool.h"
#include "kernel/kernel.h"

// A row has room for its width rounded up to a panel. What lies in that padding means nothing.
typedef struct {
    float *data;
    size_t stride;
} hr_view;

// An odd number of cache lines, so that a column spreads over all the cache's sets.
static inline size_t hr_stride(int width) {
    return (size_t)hr_round_up(width, HR_PANEL) | HR_PANEL;
}

static inline hr_view hr_view_take(hr_arena *arena, int rows, int width) {
    return (hr_view){hr_arena_take(arena, rows, hr_stride(width) * sizeof(float)),
                     hr_stride(width)};
}

static inline float *hr_row(hr_view view, int row) {
    return view.data + row * view.stride;
}

static inline hr_view hr_view_from(hr_view view, int row, int column) {
    return (hr_view){hr_row(view, row) + column, view.stride};
}

typedef struct {
    hr_type type;
    int rows, cols;
    const uint8_t *data;
    float *gradient; // f32 tiles of the same shape, added to; NULL if the matrix is frozen
} hr_matrix;

static inline int hr_matrix_panels(const hr_matrix *matrix) {
    return hr_ceil_div(matrix->rows, HR_PANEL);
}

// The address of a panel's column, which must start a block.
static inline const uint8_t *hr_matrix_at(const hr_matrix *matrix, int panel, int col) {
    return matrix->data + panel * hr_panel_bytes(matrix->type, matrix->cols) +
           hr_panel_bytes(matrix->type, col);
}

typedef struct {
    const float *data; // NULL if the model has no such vector
    float *gradient;
} hr_vector;

// A team, and scratch floats for each of its threads.
typedef struct {
    hr_team *team;
    hr_view scratch;
    void *words; // hr_matmul_words_bytes for them all, or NULL to compute every gradient in f32
} hr_workers;

typedef void hr_row_fn(const void *context, int row);
// Calls `run` for each row, in chunks worth a thread's while for rows of this width.
void hr_for_rows(hr_team *team, int rows, int width, hr_row_fn *run, const void *context);

// out += scale * in
void hr_add_scaled(float *restrict out, const float *restrict in, float scale, int count);
void hr_scale(float *values, float scale, int count);

#endif
