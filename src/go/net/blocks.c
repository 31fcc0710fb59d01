// Loops take one panel of channels at a time, so that its sums or biases stay in registers.
#include "go/net/blocks.h"

typedef float lanes __attribute__((vector_size(16), aligned(4), may_alias));
typedef int32_t lane_masks __attribute__((vector_size(16)));
enum { LANES = 4, VECTORS = HR_PANEL / LANES };

// In this form compilers make it one instruction.
static inline lanes larger(lanes a, lanes b) {
    lanes result;
    for (int i = 0; i < LANES; i++)
        result[i] = a[i] > b[i] ? a[i] : b[i];
    return result;
}

static inline lanes only_where(lane_masks mask, lanes values) {
    return (lanes)(mask & (lane_masks)values);
}

static inline void add_to_rows(float *values, const float *bias, int rows, int width, bool relu) {
    for (int first = 0; first < width; first += HR_PANEL) {
        lanes terms[VECTORS];
        memcpy(terms, bias + first, sizeof terms);
        for (int row = 0; row < rows; row++) {
            lanes *run = (lanes *)(values + (size_t)row * width + first);
            for (int i = 0; i < VECTORS; i++) {
                lanes sum = run[i] + terms[i];
                run[i] = relu ? only_where(sum > 0, sum) : sum;
            }
        }
    }
}

void hr_go_add_rows(float *sums, const float *in, int rows, int width) {
    for (int first = 0; first < width; first += HR_PANEL) {
        lanes totals[VECTORS] = {0};
        for (int row = 0; row < rows; row++)
            for (int i = 0; i < VECTORS; i++)
                totals[i] += ((const lanes *)(in + (size_t)row * width + first))[i];
        for (int i = 0; i < VECTORS; i++)
            ((lanes *)(sums + first))[i] += totals[i];
    }
}

// The tiles are a matrix of `width` rows and `depth` columns.
static void multiply(float *out, const float *in, const float *tiles, int rows, int depth,
                     int width, bool accumulate) {
    hr_gemm job = {.a = in,
                   .a_row = hr_go_padded(depth),
                   .a_step = 1,
                   .b = tiles,
                   .b_panel = sizeof(float) * HR_PANEL * depth,
                   .b_step = sizeof(float) * HR_PANEL,
                   .c_row = hr_go_padded(width),
                   .c_panel = HR_PANEL,
                   .rows = rows,
                   .panels = hr_ceil_div(width, HR_PANEL),
                   .depth = depth,
                   .accumulate = accumulate};
    job.c = out;
    hr_kernels.gemm[HR_F32](&job);
}

void hr_go_dense_forward(const hr_go_layer *layer, int rows, float *out, const float *in,
                         bool relu) {
    multiply(out, in, layer->weight, rows, layer->in, layer->out, false);
    add_to_rows(out, layer->bias, rows, hr_go_padded(layer->out), relu);
}

void hr_go_dense_backward(const hr_go_layer *layer, const hr_go_layer *sums, int rows, float *d_in,
                          const float *d_out, const float *in, bool accumulate) {
    int width = hr_go_padded(layer->out);
    hr_kernels.gemm[HR_F32](&(hr_gemm){.a = in,
                                       .a_row = 1,
                                       .a_step = hr_go_padded(layer->in),
                                       .b = d_out,
                                       .b_panel = sizeof(float) * HR_PANEL,
                                       .b_step = sizeof(float) * width,
                                       .c = sums->weight,
                                       .c_row = HR_PANEL,
                                       .c_panel = (size_t)HR_PANEL * layer->in,
                                       .rows = layer->in,
                                       .panels = width / HR_PANEL,
                                       .depth = rows,
                                       .accumulate = true});
    hr_go_add_rows(sums->bias, d_out, rows, width);
    multiply(d_in, d_out, layer->backward, rows, layer->out, layer->in, accumulate);
}

static size_t board_start(hr_go_planes planes, int board) {
    return (size_t)board * planes.points * planes.width;
}

void hr_go_pool_forward(hr_go_planes planes, float *out, const float *in) {
    float share = 1.0F / (float)planes.points;
    for (int board = 0; board < planes.boards; board++, out += 2 * planes.width) {
        for (int first = 0; first < planes.width; first += HR_PANEL) {
            const float *run = in + board_start(planes, board) + first;
            lanes sums[VECTORS] = {0}, tops[VECTORS];
            memcpy(tops, run, sizeof tops);
            for (int point = 0; point < planes.points; point++, run += planes.width) {
                for (int i = 0; i < VECTORS; i++) {
                    sums[i] += ((const lanes *)run)[i];
                    tops[i] = larger(tops[i], ((const lanes *)run)[i]);
                }
            }
            for (int i = 0; i < VECTORS; i++) {
                ((lanes *)(out + first))[i] = sums[i] * share;
                ((lanes *)(out + planes.width + first))[i] = tops[i];
            }
        }
    }
}

// Of the points that tie for a maximum, as empty ones do, the first takes its gradient.
void hr_go_pool_backward(hr_go_planes planes, float *d_in, const float *d_out, const float *in,
                         const float *out) {
    float share = 1.0F / (float)planes.points;
    for (int board = 0; board < planes.boards; board++) {
        for (int first = 0; first < planes.width; first += HR_PANEL) {
            size_t mean = (size_t)board * 2 * planes.width + first;
            size_t at = board_start(planes, board) + first;
            lanes even[VECTORS], left[VECTORS], tops[VECTORS];
            for (int i = 0; i < VECTORS; i++)
                even[i] = ((const lanes *)(d_out + mean))[i] * share;
            memcpy(left, d_out + mean + planes.width, sizeof left);
            memcpy(tops, out + mean + planes.width, sizeof tops);
            for (int point = 0; point < planes.points; point++, at += planes.width) {
                for (int i = 0; i < VECTORS; i++) {
                    lanes taken = only_where(((const lanes *)(in + at))[i] == tops[i], left[i]);
                    ((lanes *)(d_in + at))[i] = even[i] + taken;
                    left[i] -= taken;
                }
            }
        }
    }
}

void hr_go_shift_forward(hr_go_planes planes, float *values, const float *shift, bool relu) {
    for (int board = 0; board < planes.boards; board++)
        add_to_rows(values + board_start(planes, board), shift + board * planes.width,
                    planes.points, planes.width, relu);
}

void hr_go_shift_backward(hr_go_planes planes, float *d_shift, const float *d_values) {
    memset(d_shift, 0, sizeof(float) * planes.boards * planes.width);
    for (int board = 0; board < planes.boards; board++)
        hr_go_add_rows(d_shift + board * planes.width, d_values + board_start(planes, board),
                       planes.points, planes.width);
}

void hr_go_relu_backward(float *d_out, const float *out, size_t count) {
    for (size_t i = 0; i < count / LANES; i++)
        ((lanes *)d_out)[i] = only_where(((const lanes *)out)[i] > 0, ((lanes *)d_out)[i]);
}
