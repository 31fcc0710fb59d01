#include "nn/norm.h"

#include <math.h>

enum { PIECE = 256 };

typedef struct {
    float mean, inverse_deviation;
} moments;

static float sum(const float *values, int count) {
    float lanes[8] = {0}, total = 0;
    int i = 0;
    for (; i + 8 <= count; i += 8)
        for (int lane = 0; lane < 8; lane++)
            lanes[lane] += values[i + lane];
    for (; i < count; i++)
        total += values[i];
    for (int lane = 0; lane < 8; lane++)
        total += lanes[lane];
    return total;
}

static moments measure(const hr_norm *norm, const float *in) {
    float mean = 0, squares = 0;
    if (norm->centered) {
        mean = sum(in, norm->width) / (float)norm->width;
        for (int first = 0; first < norm->width; first += PIECE) {
            float centered[PIECE];
            int count = hr_min(PIECE, norm->width - first);
            for (int i = 0; i < count; i++)
                centered[i] = in[first + i] - mean;
            squares += hr_kernels.dot(centered, centered, count);
        }
    } else {
        squares = hr_kernels.dot(in, in, norm->width);
    }
    return (moments){mean, 1 / sqrtf(squares / (float)norm->width + norm->epsilon)};
}

void hr_norm_row(const hr_norm *norm, float *out, const float *in) {
    moments row = measure(norm, in);
    const float *weight = norm->weight.data;
    float base = norm->adds_one;
    for (int i = 0, width = norm->width; i < width; i++)
        out[i] = (in[i] - row.mean) * row.inverse_deviation * (base + weight[i]);
    if (norm->bias.data)
        hr_add_scaled(out, norm->bias.data, 1, norm->width);
}

// With n the normalised input and g = d_out * weight:
// d_in = (g - mean(g) - n * mean(g * n)) / deviation, where only LayerNorm has mean(g).
void hr_norm_row_backward(const hr_norm *norm, float *gradient, const float *in) {
    moments row = measure(norm, in);
    const float *weight = norm->weight.data;
    int width = norm->width;
    float base = norm->adds_one;
    for (int i = 0; i < width; i++)
        gradient[i] *= base + weight[i];
    float mean = norm->centered ? sum(gradient, width) / (float)width : 0;
    float along = (hr_kernels.dot(gradient, in, width) / (float)width - mean * row.mean) *
                  row.inverse_deviation * row.inverse_deviation;
    for (int i = 0; i < width; i++)
        gradient[i] = (gradient[i] - mean - (in[i] - row.mean) * along) * row.inverse_deviation;
}

void hr_norm_row_gradient(const hr_norm *norm, const float *d_out, const float *in) {
    float *gradient = norm->weight.gradient;
    if (!gradient)
        return;
    moments row = measure(norm, in);
    for (int i = 0, width = norm->width; i < width; i++)
        gradient[i] += d_out[i] * (in[i] - row.mean) * row.inverse_deviation;
    if (norm->bias.gradient)
        hr_add_scaled(norm->bias.gradient, d_out, 1, norm->width);
}

typedef struct {
    const hr_norm *norm;
    hr_view in, out, d_in;
} norm_job;

static void forward_row(const void *context, int row) {
    const norm_job *job = context;
    hr_norm_row(job->norm, hr_row(job->out, row), hr_row(job->in, row));
}

void hr_norm_forward(hr_team *team, const hr_norm *norm, int rows, hr_view out, hr_view in) {
    hr_for_rows(team, rows, norm->width, forward_row,
                &(norm_job){.norm = norm, .in = in, .out = out});
}

static void backward_row(const void *context, int row) {
    const norm_job *job = context;
    hr_norm_row_backward(job->norm, hr_row(job->out, row), hr_row(job->in, row));
    hr_add_scaled(hr_row(job->d_in, row), hr_row(job->out, row), 1, job->norm->width);
}

void hr_norm_backward(hr_team *team, const hr_norm *norm, int rows, hr_view d_in, hr_view d_out,
                      hr_view in) {
    for (int row = 0; row < rows; row++)
        hr_norm_row_gradient(norm, hr_row(d_out, row), hr_row(in, row));
    hr_for_rows(team, rows, norm->width, backward_row, &(norm_job){norm, in, d_out, d_in});
}
