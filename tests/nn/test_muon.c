#include "nn/muon.h"
#include "nn/optimizer.h"
#include "support/compute.h"

#include <math.h>

enum { ROWS = 32, COLS = 80, MATRIX = ROWS * COLS, COUNT = MATRIX + 48 };
static const double rate = 0.01;

static int place(int row, int col) {
    return (row / HR_PANEL * COLS + col) * HR_PANEL + row % HR_PANEL;
}

// One step from zero, on a matrix whose rows' gradients differ tenfold in size, and a vector.
static float *step(hr_optimizer_kind kind, int threads, float scale, float **gradient) {
    hr_weights layout = {0};
    hr_weights_add(&layout, (hr_tensor){.rows = ROWS, .cols = COLS, .for_muon = true}, "matrix");
    hr_weights_add(&layout, (hr_tensor){.cols = COUNT - MATRIX}, "vector");
    hr_optimizer_settings settings = {kind, .beta1 = 0.9, .beta2 = 0.99, .epsilon = 1e-8};
    hr_optimizer optimizer;
    assert_ok(hr_optimizer_open(&optimizer, &settings, &layout, COUNT, &test_error));
    *gradient = random_floats(&(hr_random){1}, COUNT);
    float *values = random_floats(&(hr_random){2}, COUNT);
    for (int i = 0; i < COUNT; i++) {
        optimizer.gradient[i] = (*gradient)[i] *= i % 2 ? scale : scale / 10;
        values[i] = 0;
    }
    require(isfinite(hr_optimizer_step(&optimizer, team_of(threads), values, rate)));
    for (int i = 0; i < COUNT; i++)
        require(optimizer.gradient[i] == 0);
    hr_optimizer_close(&optimizer);
    hr_weights_free(&layout);
    return values;
}

static double row_product(const float *a, int row, const float *b, int other) {
    double sum = 0;
    for (int col = 0; col < COLS; col++)
        sum += (double)a[place(row, col)] * b[place(other, col)];
    return sum;
}

// The iteration leaves singular values within a third of 1, and so their squares within 0.55.
static void a_matrix_moves_downhill_with_nearly_orthonormal_rows(void **state) {
    (void)state;
    float *gradient;
    const float *moved = step(HR_MUON, 1, 1, &gradient);
    double unit = pow(0.1 * rate, 2) * COLS;
    for (int row = 0; row < ROWS; row++) {
        require(row_product(moved, row, gradient, row) < 0);
        for (int other = 0; other <= row; other++)
            assert_near(row_product(moved, row, moved, other) / unit, other == row, 0.55);
    }
}

static void the_rest_is_adamw_and_threads_change_nothing(void **state) {
    (void)state;
    float *gradient;
    const float *moved = step(HR_MUON, 1, 1, &gradient);
    assert_memory_equal(step(HR_MUON, 3, 1, &gradient), moved, COUNT * sizeof(float));
    assert_memory_equal(step(HR_ADAMW, 1, 1, &gradient) + MATRIX, moved + MATRIX,
                        (COUNT - MATRIX) * sizeof(float));
}

// As behind a layer that starts at zero.
static void no_gradient_moves_nothing(void **state) {
    (void)state;
    float *gradient;
    const float *moved = step(HR_MUON, 1, 0, &gradient);
    for (int i = 0; i < COUNT; i++)
        require(moved[i] == 0);
}

static void a_dead_channels_momentum_reaches_zero(void **state) {
    (void)state;
    hr_tensor tensor = {.rows = HR_PANEL, .cols = 1};
    float values[HR_PANEL] = {0}, momentum[HR_PANEL] = {1, 1}, gradient[HR_PANEL] = {1};
    float *scratch = random_floats(&(hr_random){1}, hr_muon_scratch_floats(&tensor));
    for (int i = 0; i < 3000; i++) {
        hr_muon_apply(&(hr_muon_update){&tensor, values, momentum, gradient, 1, 0.01F, 0}, scratch);
        require(fpclassify(momentum[1]) != FP_SUBNORMAL);
    }
    require(momentum[0] == 1 && momentum[1] == 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_matrix_moves_downhill_with_nearly_orthonormal_rows),
        cmocka_unit_test(the_rest_is_adamw_and_threads_change_nothing),
        cmocka_unit_test(no_gradient_moves_nothing),
        cmocka_unit_test(a_dead_channels_momentum_reaches_zero),
    };
    return cmocka_run_group_tests(tests, compute_setup, compute_teardown);
}
