#include "nn/view.h"

enum { CHUNK_VALUES = 8192 };

typedef struct {
    hr_row_fn *run;
    const void *context;
    int rows, chunk_rows;
} row_job;

static void run_rows(void *context, int chunk, int thread) {
    (void)thread;
    const row_job *job = context;
    int end = hr_min(job->rows, (chunk + 1) * job->chunk_rows);
    for (int row = chunk * job->chunk_rows; row < end; row++)
        job->run(job->context, row);
}

void hr_for_rows(hr_team *team, int rows, int width, hr_row_fn *run, const void *context) {
    row_job job = {run, context, rows, hr_ceil_div(CHUNK_VALUES, width)};
    hr_team_run(team, hr_ceil_div(rows, job.chunk_rows), run_rows, &job);
}

void hr_add_scaled(float *restrict out, const float *restrict in, float scale, int count) {
    for (int i = 0; i < count; i++)
        out[i] += scale * in[i];
}

void hr_scale(float *values, float scale, int count) {
    for (int i = 0; i < count; i++)
        values[i] *= scale;
}
