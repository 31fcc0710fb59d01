#include "nn/linear.h"

enum { PREPARE_ROWS = 12 };

typedef struct {
    const hr_linear *linear;
    const hr_linear_io *io;
    hr_tiling tilings[HR_MAX_PARTS];
} forward_job;

static hr_view low_rank_of(hr_view all, const hr_linear *linear, int part) {
    return hr_view_from(all, 0, hr_low_rank_width(part, linear->parts[part].down.rows));
}

// What every tile needs of some rows: their quantised form, and one part's LoRA input.
static void prepare_chunk(void *context, int chunk, int thread) {
    (void)thread;
    const forward_job *job = context;
    const hr_linear_io *io = job->io;
    int index = chunk % job->linear->count, first = chunk / job->linear->count * PREPARE_ROWS;
    int rows = hr_min(PREPARE_ROWS, io->rows - first);
    const hr_linear_part *part = &job->linear->parts[index];
    if (index == 0 && part->weight.type == HR_Q8) {
        size_t blocks = (size_t)hr_ceil_div(part->weight.cols, HR_BLOCK);
        for (int row = first; row < first + rows; row++)
            hr_kernels.quantize_inputs(io->quantized + row * blocks, hr_row(io->in, row),
                                       part->weight.cols);
    }
    if (part->down.data) {
        hr_view low_rank = low_rank_of(io->low_rank, job->linear, index);
        hr_matmul_tile(&part->down, (hr_tile){first, rows, 0, hr_matrix_panels(&part->down)},
                       low_rank, io->in, NULL, false);
        for (int row = first; row < first + rows; row++)
            hr_scale(hr_row(low_rank, row), job->linear->lora_scale, part->down.rows);
    }
}

static void start_sums(const hr_linear_part *part, hr_tile tile, hr_view out, hr_view residual) {
    int first = tile.panel * HR_PANEL, width = tile.panels * HR_PANEL;
    for (int row = tile.row; row < tile.row + tile.rows; row++) {
        float *sums = hr_row(out, row) + first;
        if (!residual.data)
            memset(sums, 0, width * sizeof *sums);
        else if (residual.data != out.data)
            memcpy(sums, hr_row(residual, row) + first, width * sizeof *sums);
        if (part->bias.data)
            hr_add_scaled(sums, part->bias.data + first, 1,
                          hr_min(width, part->weight.rows - first));
    }
}

static void forward_chunk(void *context, int chunk, int thread) {
    (void)thread;
    const forward_job *job = context;
    const hr_linear_io *io = job->io;
    int index = 0;
    while (chunk >= hr_tiling_count(&job->tilings[index]))
        chunk -= hr_tiling_count(&job->tilings[index++]);
    const hr_linear_part *part = &job->linear->parts[index];
    hr_tile tile = hr_tiling_tile(&job->tilings[index], chunk);
    hr_view out = hr_view_from(io->out, 0, part->column);
    bool started = part->bias.data || io->residual.data;
    if (started)
        start_sums(part, tile, out, io->residual);
    hr_matmul_tile(&part->weight, tile, out, io->in, io->quantized, started);
    if (part->up.data)
        hr_matmul_tile(&part->up, tile, out, low_rank_of(io->low_rank, job->linear, index), NULL,
                       true);
}

void hr_linear_forward(hr_team *team, const hr_linear *linear, const hr_linear_io *io) {
    forward_job job = {.linear = linear, .io = io};
    bool prepare = linear->parts[0].weight.type == HR_Q8;
    int tiles = 0;
    for (int i = 0; i < linear->count; i++) {
        prepare |= linear->parts[i].down.data != NULL;
        job.tilings[i] =
            hr_matmul_tiling(&linear->parts[i].weight, io->rows, hr_team_threads(team));
        tiles += hr_tiling_count(&job.tilings[i]);
    }
    if (prepare)
        hr_team_run(team, hr_ceil_div(io->rows, PREPARE_ROWS) * linear->count, prepare_chunk, &job);
    hr_team_run(team, tiles, forward_chunk, &job);
}

static void lora_backward(const hr_workers *workers, const hr_linear *linear, int index,
                          const hr_linear_gradients *io) {
    const hr_linear_part *part = &linear->parts[index];
    hr_view d_out = hr_view_from(io->d_out, 0, part->column);
    hr_matmul_gradient(workers, &part->up, io->rows, d_out,
                       low_rank_of(io->low_rank, linear, index));
    hr_matmul_backward(workers, &part->up, io->rows, io->d_low_rank, d_out, false);
    for (int row = 0; row < io->rows; row++)
        hr_scale(hr_row(io->d_low_rank, row), linear->lora_scale, part->down.rows);
    hr_matmul_gradient(workers, &part->down, io->rows, io->d_low_rank, io->in);
    if (io->d_in.data)
        hr_matmul_backward(workers, &part->down, io->rows, io->d_in, io->d_low_rank, true);
}

void hr_linear_backward(const hr_workers *workers, const hr_linear *linear,
                        const hr_linear_gradients *io) {
    for (int i = 0; i < linear->count; i++) {
        const hr_linear_part *part = &linear->parts[i];
        hr_view d_out = hr_view_from(io->d_out, 0, part->column);
        if (io->d_in.data)
            hr_matmul_backward(workers, &part->weight, io->rows, io->d_in, d_out, i > 0);
        hr_matmul_gradient(workers, &part->weight, io->rows, d_out, io->in);
        for (int row = 0; part->bias.gradient && row < io->rows; row++)
            hr_add_scaled(part->bias.gradient, hr_row(d_out, row), 1, part->weight.rows);
        if (part->down.data)
            lora_backward(workers, linear, i, io);
    }
}
