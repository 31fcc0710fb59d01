#include "nn/residual.h"

typedef struct {
    const hr_residual *residual;
    hr_view out, stream, scratch;
} residual_job;

static void forward_row(const void *context, int row) {
    const residual_job *job = context;
    const hr_residual *residual = job->residual;
    const float *branch = hr_row(residual->branch, row);
    float *out = hr_row(job->out, row);
    if (residual->norm.weight.data) {
        hr_norm_row(&residual->norm, hr_row(job->scratch, row), branch);
        branch = hr_row(job->scratch, row);
    }
    if (job->out.data != job->stream.data)
        memcpy(out, hr_row(job->stream, row), residual->width * sizeof *out);
    hr_add_scaled(out, branch, residual->scale, residual->width);
}

void hr_residual_forward(hr_team *team, const hr_residual *residual, hr_view out, hr_view stream,
                         hr_view scratch) {
    hr_for_rows(team, residual->rows, residual->width, forward_row,
                &(residual_job){residual, out, stream, scratch});
}

static void norm_backward_row(const void *context, int row) {
    const residual_job *job = context;
    hr_norm_row_backward(&job->residual->norm, hr_row(job->out, row),
                         hr_row(job->residual->branch, row));
}

void hr_residual_backward(hr_team *team, const hr_residual *residual, hr_view d_branch,
                          hr_view d_out) {
    for (int row = 0; row < residual->rows; row++) {
        float *gradient = hr_row(d_branch, row);
        memcpy(gradient, hr_row(d_out, row), residual->width * sizeof *gradient);
        hr_scale(gradient, residual->scale, residual->width);
        hr_norm_row_gradient(&residual->norm, gradient, hr_row(residual->branch, row));
    }
    if (residual->norm.weight.data)
        hr_for_rows(team, residual->rows, residual->width, norm_backward_row,
                    &(residual_job){.residual = residual, .out = d_branch});
}
