#include "nn/matmul.h"

enum {
    TILE_BYTES = 192 * 1024, // of weights, leaving room in L2 for the rows that pass by
    STREAMED_ROWS = 2,       // so few read each weight once, and need no blocking for L2
    STREAMED_BYTES = 2 << 20,
    TILE_ROWS = 384,
    ROW_MULTIPLE = 12, // whole strips for every kernel
    FORWARD_DEPTH = 768,
    CHUNKS_A_THREAD = 4,
};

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

hr_tiling hr_tiling_split(int rows, int most_rows, int panels, int most_panels, int threads) {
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
    return hr_tiling_split(rows, most_rows, hr_matrix_panels(weight), most_panels, threads);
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

void hr_matrix_read_row(const hr_matrix *matrix, int row, float *out) {
    hr_types[matrix->type].read_row(out, hr_matrix_at(matrix, row / HR_PANEL, 0), row % HR_PANEL,
                                    matrix->cols);
}

void hr_matrix_add_row_gradient(const hr_matrix *matrix, int row, const float *gradient) {
    float *panel = matrix->gradient + (size_t)(row / HR_PANEL) * matrix->cols * HR_PANEL;
    for (int col = 0; col < matrix->cols; col++)
        panel[col * HR_PANEL + row % HR_PANEL] += gradient[col];
}
