#include "nn/muon.h"

#include "kernel/kernel.h"

#include <math.h>

enum { ITERATIONS = 5 };

static const float momentum_kept = 0.95F;
// A dead channel's momentum would decay into subnormal numbers and stay there, and some processors
// multiply those a hundred times slower.
static const float least_momentum = 1e-18F;
// Of an update, in units of the rate: about half of AdamW's, which trains the other tensors.
static const float root_mean_square = 0.1F;
// Keller Jordan's odd polynomial, which gives up convergence for a steep start.
static const float linear = 3.4445F, cubic = -4.775F, quintic = 2.0315F;

size_t hr_muon_scratch_floats(const hr_tensor *tensor) {
    return 2 * (size_t)tensor->rows * (size_t)(tensor->cols + tensor->rows);
}

// c[rows][width] = a[rows][depth] * b[depth][width], where `a` may be stored transposed.
static void multiply(float *c, const float *a, bool transposed, const float *b, int rows, int depth,
                     int width) {
    hr_kernels.gemm[HR_F32](&(hr_gemm){.a = a,
                                       .a_row = transposed ? 1 : (size_t)depth,
                                       .a_step = transposed ? (size_t)rows : 1,
                                       .b = b,
                                       .b_panel = HR_PANEL * sizeof(float),
                                       .b_step = width * sizeof(float),
                                       .c = c,
                                       .c_row = (size_t)width,
                                       .c_panel = HR_PANEL,
                                       .rows = rows,
                                       .panels = width / HR_PANEL,
                                       .depth = depth});
}

// Newton-Schulz on the [cols][rows] at the start of the scratch. Returns where the result lies.
static const float *orthogonalize(float *scratch, int rows, int cols) {
    size_t count = (size_t)rows * cols;
    float *now = scratch, *next = now + count, *gram = next + count;
    float *factor = gram + (size_t)rows * rows;
    hr_scale(now, 1 / (sqrtf(hr_kernels.dot(now, now, (int)count)) + 1e-12F), (int)count);
    for (int iteration = 0; iteration < ITERATIONS; iteration++) {
        multiply(gram, now, true, now, rows, cols, rows);
        multiply(factor, gram, false, gram, rows, rows, rows);
        for (int i = 0; i < rows * rows; i++)
            factor[i] = cubic * gram[i] + quintic * factor[i];
        for (int i = 0; i < rows; i++)
            factor[i * rows + i] += linear;
        multiply(next, now, false, factor, cols, rows, rows);
        float *spent = now;
        now = next;
        next = spent;
    }
    return now;
}

// Where the HR_PANEL values of a tile's column lie in [cols][rows].
static size_t transposed_place(const hr_tensor *tensor, int strip) {
    return (size_t)(strip % tensor->cols) * tensor->rows +
           (size_t)(strip / tensor->cols) * HR_PANEL;
}

void hr_muon_apply(const hr_muon_update *update, float *scratch) {
    const hr_tensor *tensor = update->tensor;
    int strips = hr_tensor_panels(tensor) * tensor->cols;
    for (int strip = 0; strip < strips; strip++) {
        float *momentum = update->momentum + (size_t)strip * HR_PANEL;
        float *nesterov = scratch + transposed_place(tensor, strip);
        for (int i = 0; i < HR_PANEL; i++) {
            float gradient = update->gradient[strip * HR_PANEL + i] * update->gradient_scale;
            float mean = momentum[i] + (1 - momentum_kept) * (gradient - momentum[i]);
            momentum[i] = fabsf(mean) < least_momentum ? 0 : mean;
            nesterov[i] = gradient + momentum_kept * (momentum[i] - gradient);
        }
    }
    const float *direction = orthogonalize(scratch, tensor->rows, tensor->cols);
    float step = update->rate * root_mean_square * sqrtf((float)hr_max(tensor->rows, tensor->cols));
    float kept = 1 - update->rate * update->weight_decay;
    for (int strip = 0; strip < strips; strip++) {
        float *values = update->values + (size_t)strip * HR_PANEL;
        const float *along = direction + transposed_place(tensor, strip);
        for (int i = 0; i < HR_PANEL; i++)
            values[i] = values[i] * kept - step * along[i];
    }
}
