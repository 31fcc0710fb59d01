// The two products of the backward pass, which matmul.h declares.
#include "nn/matmul.h"

enum {
    BACKWARD_ROWS = 1536,
    BACKWARD_DEPTH = HR_WORD_DEPTH,
    BACKWARD_PANELS = 6,
    PANEL_FLOATS = BACKWARD_DEPTH * HR_PANEL,
    STRETCHES = 4, // of d_out, that are rounded at a time
    GRADIENT_ROWS = 768,
    GRADIENT_DEPTH = 256,
    GRADIENT_PANELS = 12,
};

_Static_assert(HR_MATMUL_SCRATCH >=
                       BACKWARD_PANELS * (PANEL_FLOATS + sizeof(hr_word_panel) / sizeof(float)) &&
                   HR_MATMUL_SCRATCH >= GRADIENT_PANELS * GRADIENT_DEPTH * HR_PANEL,
               "the packed blocks must fit the scratch");

typedef struct {
    const hr_matrix *weight;
    hr_tiling tiling;
    hr_view scratch, in, d_out;
    int rows;
    bool accumulate;
    int first, end, step; // the rows of W to sum over, a stretch at a time
    hr_word_row *words;   // [STRETCHES][rows] of d_out, or NULL
} backward_job;

// Makes f32 panels of Wᵀ, [tile.panels][BACKWARD_DEPTH][16], from W's rows first to first + depth.
// Doing this on the fly costs a few percent and saves a second copy of the model.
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

static void multiply_floats(const backward_job *job, hr_tile tile, const float *packed, int first,
                            int depth) {
    hr_kernels.gemm[HR_F32](&(hr_gemm){
        .a = hr_row(job->d_out, tile.row) + first,
        .a_row = job->d_out.stride,
        .a_step = 1,
        .b = packed,
        .b_panel = PANEL_FLOATS * sizeof(float),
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

static hr_word_row *word_row(const backward_job *job, int first, int row) {
    return job->words + (size_t)(first - job->first) / job->step * job->rows + row;
}

static void multiply_words(const backward_job *job, hr_tile tile, float *packed, int first,
                           int depth) {
    hr_word_panel *panels = (hr_word_panel *)(packed + BACKWARD_PANELS * PANEL_FLOATS);
    for (int panel = 0; panel < tile.panels; panel++)
        hr_kernels.round_panel(&panels[panel], packed + panel * PANEL_FLOATS, depth);
    hr_kernels.gemm_words(&(hr_word_gemm){
        .a = word_row(job, first, tile.row),
        .b = panels,
        .c = hr_row(job->in, tile.row) + tile.panel * HR_PANEL,
        .c_row = job->in.stride,
        .rows = tile.rows,
        .panels = tile.panels,
        .depth = depth,
        .accumulate = job->accumulate || first > 0,
    });
}

static void backward_chunk(void *context, int chunk, int thread) {
    const backward_job *job = context;
    hr_tile tile = hr_tiling_tile(&job->tiling, chunk);
    float *packed = hr_row(job->scratch, thread);
    for (int first = job->first; first < job->end; first += job->step) {
        int depth = hr_min(job->step, job->end - first);
        pack_transposed(packed, job->weight, tile, first, depth);
        if (job->words)
            multiply_words(job, tile, packed, first, depth);
        else
            multiply_floats(job, tile, packed, first, depth);
    }
}

static void round_row(const void *context, int row) {
    const backward_job *job = context;
    for (int first = job->first; first < job->end; first += job->step)
        hr_kernels.round_row(word_row(job, first, row), hr_row(job->d_out, row) + first,
                             hr_min(job->step, job->end - first));
}

size_t hr_matmul_words_bytes(int rows) {
    return sizeof(hr_word_row) * STRETCHES * rows;
}

void hr_matmul_backward(const hr_workers *workers, const hr_matrix *weight, int rows, hr_view d_in,
                        hr_view d_out, bool accumulate) {
    int total = weight->rows;
    backward_job job = {
        .weight = weight,
        .tiling = hr_tiling_split(rows, BACKWARD_ROWS, hr_ceil_div(weight->cols, HR_PANEL),
                                  BACKWARD_PANELS, hr_team_threads(workers->team)),
        .scratch = workers->scratch,
        .in = d_in,
        .d_out = d_out,
        .rows = rows,
        .accumulate = accumulate,
        .step = hr_round_up(hr_ceil_div(total, hr_ceil_div(total, BACKWARD_DEPTH)), HR_PANEL),
        .words =
            hr_is_quantized(weight->type) && hr_kernels.words_are_faster ? workers->words : NULL,
    };
    for (; job.first < total; job.first = job.end) {
        job.end = job.words ? hr_min(total, job.first + STRETCHES * job.step) : total;
        if (job.words)
            hr_for_rows(workers->team, rows, job.end - job.first, round_row, &job);
        hr_team_run(workers->team, hr_tiling_count(&job.tiling), backward_chunk, &job);
    }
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
    hr_tiling tiling = hr_tiling_split(weight->cols, GRADIENT_ROWS, hr_matrix_panels(weight),
                                       GRADIENT_PANELS, hr_team_threads(workers->team));
    backward_job job = {weight, tiling, workers->scratch, in, d_out, .rows = rows};
    hr_team_run(workers->team, hr_tiling_count(&tiling), gradient_chunk, &job);
}
