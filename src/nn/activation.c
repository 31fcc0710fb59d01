// Both functions are x * sigmoid(u(x)). For SiLU u is x, and for GELU's tanh form it is a cubic.
#include "nn/activation.h"

enum { PIECE = 256 };

typedef struct {
    float linear, cubic;
} polynomial;

static const polynomial arguments[] = {
    [HR_SILU] = {1, 0}, [HR_GELU_TANH] = {1.5957691216F, 1.5957691216F * 0.044715F}, // 2 * sqrt(2 /
                                                                                     // pi)
};

typedef struct {
    const hr_activation *activation;
    hr_view in, out, d_in;
} activation_job;

static void find_sigmoids(float *out, const float *in, int count, hr_nonlinearity function) {
    polynomial u = arguments[function];
    if (function != HR_SILU) {
        for (int i = 0; i < count; i++)
            out[i] = in[i] * (u.linear + u.cubic * in[i] * in[i]);
        in = out;
    }
    hr_kernels.sigmoid(out, in, count);
}

static void forward_row(const void *context, int row) {
    const activation_job *job = context;
    const float *in = hr_row(job->in, row), *up = in + job->activation->up_column;
    float *restrict out = hr_row(job->out, row);
    int width = job->activation->width;
    find_sigmoids(out, in, width, job->activation->function);
    if (up != in)
        for (int i = 0; i < width; i++)
            out[i] = out[i] * in[i] * up[i];
    else
        for (int i = 0; i < width; i++)
            out[i] *= in[i];
}

void hr_activation_forward(hr_team *team, const hr_activation *activation, int rows, hr_view out,
                           hr_view in) {
    hr_for_rows(team, rows, activation->width, forward_row,
                &(activation_job){.activation = activation, .in = in, .out = out});
}

static void backward_row(const void *context, int row) {
    const activation_job *job = context;
    const hr_activation *activation = job->activation;
    polynomial u = arguments[activation->function];
    for (int first = 0; first < activation->width; first += PIECE) {
        int count = hr_min(PIECE, activation->width - first);
        const float *in = hr_row(job->in, row) + first, *d_out = hr_row(job->out, row) + first;
        float *d_in = hr_row(job->d_in, row) + first;
        float sigmoids[PIECE], d_gate[PIECE], d_up[PIECE];
        find_sigmoids(sigmoids, in, count, activation->function);
        for (int i = 0; i < count; i++) {
            float x = in[i], s = sigmoids[i];
            d_gate[i] = d_out[i] * s * (1 + x * (1 - s) * (u.linear + 3 * u.cubic * x * x));
            d_up[i] = d_out[i] * s * x;
        }
        if (activation->up_column) {
            for (int i = 0; i < count; i++)
                d_gate[i] *= in[activation->up_column + i];
            memcpy(d_in + activation->up_column, d_up, count * sizeof *d_in);
        }
        memcpy(d_in, d_gate, count * sizeof *d_in);
    }
}

void hr_activation_backward(hr_team *team, const hr_activation *activation, int rows, hr_view d_in,
                            hr_view d_out, hr_view in) {
    hr_for_rows(team, rows, activation->width, backward_row,
                &(activation_job){activation, in, d_out, d_in});
}
