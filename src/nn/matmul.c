#include "nn/matmul.h"

enum {
    TILE_BYTES = 192 * 1024, // of weights, leaving room in L2 for the rows that pass by
    STREAMED_ROWS = 2,       // so few read each weight once, and need no blocking for L2
    STREAMED_BYTES = 2 << 20,
    TILE_ROWS = 384,
    ROW_MULTIPLE = 12, // whole strips for every kernel
    FORWARD_DEPTH = 768,
    BACKWARD_DEPTH = 512,
    BACKWARD_PANELS = 6,
    GRADIENT_DEPTH = 256,
    GRADIENT_PANELS = 12,
    CHUNKS_A_THREAD = 4,
};

_Static_assert(HR_MATMUL_SCRATCH >= BACKWARD_PANELS * BACKWARD_DEPTH * HR_PANEL &&
                   HR_MATMUL_SCRATCH >= GRADIENT_PANELS * GRADIENT_DEPTH * HR_PANEL,
               "the packed blocks must fit the scratch");

hr_quantized hr_quantized_take(hr_arena *arena, int rows, int most_cols) {
    hr_quantized scratch;
    for (hr_input_form form = 0; form < HR_INPUT_FORMS; form++)
        scratch.forms[form] = hr_arena_take(
            arena, rows, hr_ceil_div(most_cols, HR_BLOCK) * hr_input_block_bytes(form));
    return scratch;
}

hr_quantized hr_quantized_from(hr_quantized all, int row, int cols) {
    for (hr_input_form form = 0; form < HR_INPUT_FORMS; form++)
        all.forms[form] += row * (hr_ceil_div(cols, HR_BLOCK) * hr_input_block_bytes(form));
    return all;
}

static hr_tiling split(int rows, int most_rows, int panels, int most_panels, int threads) {
    hr_tiling tiling = {rows, panels, hr_ceil_div(rows, most_rows),
                        hr_ceil_div(panels, most_panels)};
    if (threads == 1 || rows == 0)
        return tiling;
    int wanted = CHUNKS_A_THREAD * threads;
    int by_panels = hr_max(tiling.panel_parts, hr_ceil_div(wanted, tiling.row_parts));
    tiling.panel_parts = hr_min(hr_round_up(by_panels, threads), hr_ceil_div(panels, 2));
    int by_rows = hr_min(hr_ceil_div(wanted, tiling.panel_parts), rows / (4 * ROW_MULTIPLE));
    tiling.row_parts = hr_max(tiling.row_parts, by_rows);
    return tiling;
}

hr_tiling hr_matmul_tiling(const hr_matrix *weight, int rows, int threads) {
    if (rows <= STREAMED_ROWS) {
        // Memory takes a while to get up to speed, so each thread gets as long a stretch as it can.
        int panels = hr_matrix_panels(weight);
        int parts = 1 + (int)(panels * hr_panel_bytes(weight->type, weight->cols) / STREAMED_BYTES);
        return (hr_tiling){rows, panels, rows > 0, hr_min(hr_round_up(parts, threads), panels)};
    }
    int depth = hr_is_quantized(weight->type) ? weight->cols : hr_min(weight->cols, FORWARD_DEPTH);
    int most_panels = hr_max(2, (int)(TILE_BYTES / hr_panel_bytes(weight->type, depth)));
    // A quantised kernel passes over its rows once for each panel, so they must stay in L2 as well.
    int most_rows = hr_is_quantized(weight->type)
                        ? hr_max(4 * ROW_MULTIPLE, TILE_BYTES / 2 / weight->cols)
                        : TILE_ROWS;
    return split(rows, most_rows, hr_matrix_panels(weight), most_panels, threads);
}

static int boundary(int total, int part, int parts) {
    return (int)((int64_t)total * part / parts);
}

hr_tile hr_tiling_tile(const hr_tiling *tiling, int index) {
    int across = index % tiling->panel_parts, down = index / tiling->panel_parts;
    int strips = hr_ceil_div(tiling->rows, ROW_MULTIPLE);
    int row = boundary(strips, down, tiling->row_parts) * ROW_MULTIPLE;
    int row_end = boundary(strips, down + 1, tiling->row_parts) * ROW_MULTIPLE;
    int panel = boundary(tiling->panels, across, tiling->panel_parts);
    return (hr_tile){row, hr_min(row_end, tiling->rows) - row, panel,
                     boundary(tiling->panels, across + 1, tiling->panel_parts) - panel};
}

void hr_matmul_tile(const hr_matrix *weight, hr_tile tile, hr_view out, hr_view in,
                    const hr_quantized *quantized, bool accumulate) {
    float *c = hr_row(out, tile.row) + tile.panel * HR_PANEL;
    if (hr_is_quantized(weight->type)) {
        hr_input_form form = hr_kernels.input_form[weight->type];
        hr_kernels.gemm_quantized[weight->type][form](&(hr_quantized_gemm){
            .a = hr_quantized_from(*quantized, tile.row, weight->cols).forms[form],
            .b = hr_matrix_at(weight, tile.panel, 0),
            .c = c,
            .c_row = out.stride,
            .rows = tile.rows,
            .panels = tile.panels,
            .blocks = hr_ceil_div(weight->cols, HR_BLOCK),
            .accumulate = accumulate,
        });
        return;
    }
    int step = hr_ceil_div(weight->cols, hr_ceil_div(weight->cols, FORWARD_DEPTH));
    for (int col = 0; col < weight->cols; col += step)
        hr_kernels.gemm[weight->type](&(hr_gemm){
            .a = hr_row(in, tile.row) + col,
            .a_row = in.stride,
            .a_step = 1,
            .b = hr_matrix_at(weight, tile.panel, col),
            .b_panel = hr_panel_bytes(weight->type, weight->cols),
            .b_step = hr_panel_bytes(weight->type, 1),
            .c = c,
            .c_row = out.stride,
            .c_panel = HR_PANEL,
            .rows = tile.rows,
            .panels = tile.panels,
            .depth = hr_min(step, weight->cols - col),
            .accumulate = accumulate || col > 0,
        });
}

typedef struct {
    const hr_matrix *weight;
    hr_tiling tiling;
    hr_view scratch, in, d_out;
    int rows;
    bool accumulate;
} backward_job;

// Makes f32 panels of Wᵀ, [tile.panels][BACKWARD_DEPTH][16], from W's rows first to first + depth.
// Doing this on the fly costs about 1% and saves a second copy of the model.
static void pack_transposed(float *packed, const hr_matrix *weight, hr_tile tile, int first,
                            int depth) {
    int col = tile.panel * HR_PANEL, end = hr_min(weight->cols, col + tile.panels * HR_PANEL);
    int start = col / HR_BLOCK * HR_BLOCK;
    _Alignas(64) float wide[(BACKWARD_PANELS * HR_PANEL + 2 * HR_BLOCK) * HR_PANEL];
    memset(wide + (end - start) * HR_PANEL, 0, sizeof(float) * HR_PANEL * HR_PANEL);
    for (int row = 0; row < depth; row += HR_PANEL) {
        hr_kernels.unpack[weight->type](wide, hr_matrix_at(weight, (first + row) / HR_PANEL, start),
                                        end - start);
        for (int panel = 0; panel < tile.panels; panel++)
            hr_kernels.transpose(packed + (panel * BACKWARD_DEPTH + row) * HR_PANEL,
                                 wide + (col - start + panel * HR_PANEL) * HR_PANEL);
    }
}

static void backward_chunk(void *context, int chunk, int thread) {
    const backward_job *job = context;
    hr_tile tile = hr_tiling_tile(&job->tiling, chunk);
    float *packed = hr_row(job->scratch, thread);
    int total = job->weight->rows;
    int step = hr_round_up(hr_ceil_div(total, hr_ceil_div(total, BACKWARD_DEPTH)), HR_PANEL);
    for (int first = 0; first < total; first += step) {
        int depth = hr_min(step, total - first);
        pack_transposed(packed, job->weight, tile, first, depth);
        hr_kernels.gemm[HR_F32](&(hr_gemm){
            .a = hr_row(job->d_out, tile.row) + first,
            .a_row = job->d_out.stride,
            .a_step = 1,
            .b = packed,
            .b_panel = hr_panel_bytes(HR_F32, BACKWARD_DEPTH),
            .b_step = hr_panel_bytes(HR_F32, 1),
            .c = hr_row(job->in, tile.row) + tile.panel * HR_PANEL,
            .c_row = job->in.stride,
            .c_panel = HR_PANEL,
            .rows = tile.rows,
            .panels = tile.panels,
            .depth = depth,
            .accumulate = job->accumulate || first > 0,
        });
    }
}

size_t hr_matmul_words_bytes(int rows) {
    return (size_t)rows * 4224;
}

void hr_matmul_backward(const hr_workers *workers, const hr_matrix *weight, int rows, hr_view d_in,
                        hr_view d_out, bool accumulate) {
    hr_tiling tiling = split(rows, 4 * TILE_ROWS, hr_ceil_div(weight->cols, HR_PANEL),
                             BACKWARD_PANELS, hr_team_threads(workers->team));
    backward_job job = {weight, tiling, workers->scratch, d_in, d_out, rows, accumulate};
    hr_team_run(workers->team, hr_tiling_count(&tiling), backward_chunk, &job);
}

// Zeros in the padding keep the padded rows of W at zero through training.
static void pack_outputs(float *packed, const backward_job *job, hr_tile tile, int first,
                         int depth) {
    for (int row = 0; row < depth; row++) {
        for (int panel = 0; panel < tile.panels; panel++) {
            int column = (tile.panel + panel) * HR_PANEL, used = job->weight->rows - column;
            float *out = packed + (panel * GRADIENT_DEPTH + row) * HR_PANEL;
            memcpy(out, hr_row(job->d_out, first + row) + column, HR_PANEL * sizeof *out);
            if (used < HR_PANEL)
                memset(out + used, 0, (HR_PANEL - used) * sizeof *out);
        }
    }
}

// The tile's rows are columns of W, and the sum runs over the rows of the batch.
static void gradient_chunk(void *context, int chunk, int thread) {
    const backward_job *job = context;
    hr_tile tile = hr_tiling_tile(&job->tiling, chunk);
    float *packed = hr_row(job->scratch, thread);
    size_t panel_floats = (size_t)job->weight->cols * HR_PANEL;
    for (int first = 0; first < job->rows; first += GRADIENT_DEPTH) {
        int depth = hr_min(GRADIENT_DEPTH, job->rows - first);
        pack_outputs(packed, job, tile, first, depth);
        hr_kernels.gemm[HR_F32](&(hr_gemm){
            .a = hr_row(job->in, first) + tile.row,
            .a_row = 1,
            .a_step = job->in.stride,
            .b = packed,
            .b_panel = hr_panel_bytes(HR_F32, GRADIENT_DEPTH),
            .b_step = hr_panel_bytes(HR_F32, 1),
            .c = job->weight->gradient + tile.panel * panel_floats + tile.row * HR_PANEL,
            .c_row = HR_PANEL,
            .c_panel = panel_floats,
            .rows = tile.rows,
            .panels = tile.panels,
            .depth = depth,
            .accumulate = true,
        });
    }
}

void hr_matmul_gradient(const hr_workers *workers, const hr_matrix *weight, int rows, hr_view d_out,
                        hr_view in) {
    if (!weight->gradient)
        return;
    hr_tiling tiling = split(weight->cols, 2 * TILE_ROWS, hr_matrix_panels(weight), GRADIENT_PANELS,
                             hr_team_threads(workers->team));
    backward_job job = {weight, tiling, workers->scratch, in, d_out, rows, true};
    hr_team_run(workers->team, hr_tiling_count(&tiling), gradient_chunk, &job);
}

void hr_matrix_read_row(const hr_matrix *matrix, int row, float *out) {
    hr_types[matrix->type].read_row(out, hr_matrix_at(matrix, row / HR_PANEL, 0), row % HR_PANEL,
                                    matrix->cols);
}

void hr_matrix_add_row_gradient(const hr_matrix *matrix, int row, const float *gradient) {
    float *panel = matrix->gradient + (size_t)(row / HR_PANEL) * matrix->cols * HR_PANEL;
    for (int col = 0; col < matrix->cols; col++)
        panel[col * HR_PANEL + row % HR_PANEL] += gradient[col];
}
