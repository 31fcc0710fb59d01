#include "nn/linear.h"

enum { PREPARE_ROWS = 12, PARTS_A_JOB = 96 };

typedef struct {
    const hr_linear *linear;
    const hr_linear_io *io;
    int index;
    bool quantizes; // it is the first of its linear's parts to need its form of the inputs
    hr_tiling tiling;
} part_work;

enum { PREPARE, MULTIPLY, PHASES };

typedef struct {
    part_work parts[PARTS_A_JOB];
    int count;
    int first_chunk[PHASES][PARTS_A_JOB + 1];
} forward_job;

// Makes *chunk count from the start of the part that it returns.
static const part_work *find_part(const forward_job *job, int phase, int *chunk) {
    int i = 0;
    while (*chunk >= job->first_chunk[phase][i + 1])
        i++;
    *chunk -= job->first_chunk[phase][i];
    return &job->parts[i];
}

static hr_view low_rank_of(hr_view all, const hr_linear *linear, int part) {
    return hr_view_from(all, 0, hr_low_rank_width(part, linear->parts[part].down.rows));
}

// What every tile of a part needs of some rows: their quantised form, and LoRA's input.
static void prepare_chunk(void *context, int chunk, int thread) {
    (void)thread;
    const part_work *work = find_part(context, PREPARE, &chunk);
    const hr_linear_io *io = work->io;
    const hr_linear_part *part = &work->linear->parts[work->index];
    int first = chunk * PREPARE_ROWS, rows = hr_min(PREPARE_ROWS, io->rows - first);
    hr_input_form form = hr_kernels.input_form[part->weight.type];
    for (int row = first; work->quantizes && row < first + rows; row++)
        hr_kernels.quantize[form](
            hr_quantized_from(io->quantized, row, part->weight.cols).forms[form],
            hr_row(io->in, row), part->weight.cols);
    if (part->down.data) {
        hr_view low_rank = low_rank_of(io->low_rank, work->linear, work->index);
        hr_matmul_tile(&part->down, (hr_tile){first, rows, 0, hr_matrix_panels(&part->down)},
                       low_rank, io->in, NULL, false);
        for (int row = first; row < first + rows; row++)
            hr_scale(hr_row(low_rank, row), work->linear->lora_scale, part->down.rows);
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

static void multiply_chunk(void *context, int chunk, int thread) {
    (void)thread;
    const part_work *work = find_part(context, MULTIPLY, &chunk);
    const hr_linear_io *io = work->io;
    const hr_linear_part *part = &work->linear->parts[work->index];
    hr_tile tile = hr_tiling_tile(&work->tiling, chunk);
    hr_view out = hr_view_from(io->out, 0, part->column);
    bool started = part->bias.data || io->residual.data;
    if (started)
        start_sums(part, tile, out, io->residual);
    hr_matmul_tile(&part->weight, tile, out, io->in, &io->quantized, started);
    if (part->up.data)
        hr_matmul_tile(&part->up, tile, out, low_rank_of(io->low_rank, work->linear, work->index),
                       NULL, true);
}

static void add_parts(forward_job *job, const hr_linear *linear, const hr_linear_io *io,
                      int threads) {
    bool quantized[HR_INPUT_FORMS] = {false};
    for (int i = 0; i < linear->count; i++) {
        const hr_linear_part *part = &linear->parts[i];
        hr_input_form form = hr_kernels.input_form[part->weight.type];
        int at = job->count++;
        part_work *work = &job->parts[at];
        *work = (part_work){linear, io, i, hr_is_quantized(part->weight.type) && !quantized[form],
                            hr_matmul_tiling(&part->weight, io->rows, threads)};
        quantized[form] |= work->quantizes;
        job->first_chunk[PREPARE][at + 1] =
            job->first_chunk[PREPARE][at] +
            (work->quantizes || part->down.data ? hr_ceil_div(io->rows, PREPARE_ROWS) : 0);
        job->first_chunk[MULTIPLY][at + 1] =
            job->first_chunk[MULTIPLY][at] + hr_tiling_count(&work->tiling);
    }
}

static int64_t weight_count(const hr_linear *linear) {
    int64_t count = 0;
    for (int i = 0; i < linear->count; i++)
        count += (int64_t)linear->parts[i].weight.rows * linear->parts[i].weight.cols;
    return count;
}

// Many small matrices are chunks enough as they are.
static int threads_for(const hr_team *team, const hr_linear *linear, int64_t all) {
    int64_t quarters = all / (4 * weight_count(linear) + 1);
    return hr_ceil_div(hr_team_threads(team), quarters > 1 ? (int)quarters : 1);
}

void hr_linear_forward_many(hr_team *team, const hr_linear *linears, const hr_linear_io *ios,
                            int count) {
    int64_t all = 0;
    for (int i = 0; i < count; i++)
        all += weight_count(&linears[i]);
    for (int next = 0; next < count;) {
        forward_job job;
        job.count = job.first_chunk[PREPARE][0] = job.first_chunk[MULTIPLY][0] = 0;
        for (; next < count && job.count + linears[next].count <= PARTS_A_JOB; next++)
            add_parts(&job, &linears[next], &ios[next], threads_for(team, &linears[next], all));
        hr_team_run(team, job.first_chunk[PREPARE][job.count], prepare_chunk, &job);
        hr_team_run(team, job.first_chunk[MULTIPLY][job.count], multiply_chunk, &job);
    }
}

void hr_linear_forward(hr_team *team, const hr_linear *linear, const hr_linear_io *io) {
    hr_linear_forward_many(team, linear, io, 1);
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
