#include "nn/linear.h"
#include "support/compute.h"

#include <float.h>
#include <math.h>

typedef struct {
    int batch, rows, cols;
} shape;

// The last ones each pass some of the blocking constants.
static const shape shapes[] = {{1, 1, 1},     {0, 5, 5},     {7, 17, 33},   {13, 48, 31},
                               {100, 35, 70}, {3, 530, 113}, {2, 150, 801}, {1550, 3, 5},
                               {61, 5, 3100}, {8, 2601, 20}};

typedef struct {
    hr_weights weights;
    hr_matrix matrix;
    hr_view plain; // the values that the matrix holds
} weight;

static weight random_weight(hr_type type, int rows, int cols) {
    weight w = {.plain = random_view(&(hr_random){0}, rows, cols)};
    hr_weights_add(&w.weights, (hr_tensor){.type = type, .rows = rows, .cols = cols}, "w");
    randomize_weights(&w.weights, (uint64_t)rows + cols);
    w.matrix = hr_tensor_matrix(w.weights.tensors, w.weights.data);
    for (int row = 0; row < rows; row++)
        hr_matrix_read_row(&w.matrix, row, hr_row(w.plain, row));
    return w;
}

static hr_workers workers_of(int threads, int rows) {
    hr_view scratch = {borrow(threads, HR_MATMUL_SCRATCH * sizeof(float)), HR_MATMUL_SCRATCH};
    memset(scratch.data, 0xff, threads * scratch.stride * sizeof(float));
    return (hr_workers){team_of(threads), scratch, borrow(1, hr_matmul_words_bytes(rows))};
}

// `input_error` is how far rounding may have moved each value of `a`.
static void check_sum(float actual, double start, const float *a, size_t a_step, const float *b,
                      size_t b_step, int count, double input_error, double other_error) {
    double sum = start, magnitudes = fabs(start), weights = 0;
    for (int i = 0; i < count; i++) {
        sum += (double)a[i * a_step] * b[i * b_step];
        magnitudes += fabsf(a[i * a_step] * b[i * b_step]);
        weights += fabsf(b[i * b_step]);
    }
    assert_near(actual, sum,
                (count + 2) * FLT_EPSILON * magnitudes + input_error * weights + other_error);
}

static void assert_same_rows(hr_view a, hr_view b, int rows, int width) {
    for (int row = 0; row < rows; row++)
        assert_memory_equal(hr_row(a, row), hr_row(b, row), width * sizeof(float));
}

static void for_each_case(void (*check)(shape size, weight *w)) {
    for (hr_type type = 0; type < HR_TYPE_COUNT; type++) {
        for (size_t i = 0; i < HR_COUNT(shapes); i++) {
            weight w = random_weight(type, shapes[i].rows, shapes[i].cols);
            check(shapes[i], &w);
            hr_weights_free(&w.weights);
            return_borrowed();
        }
    }
}

static hr_view forward(int threads, const weight *w, int batch, hr_view in) {
    hr_view out = random_view(&(hr_random){2}, batch, w->matrix.rows);
    size_t blocks = (size_t)batch * hr_ceil_div(w->matrix.cols, HR_BLOCK);
    hr_linear_forward(team_of(threads), &(hr_linear){.parts = {{.weight = w->matrix}}, .count = 1},
                      &(hr_linear_io){.rows = batch,
                                      .in = in,
                                      .out = out,
                                      .quantized = {{borrow(blocks, sizeof(hr_word_block)),
                                                     borrow(blocks, sizeof(hr_byte_block))}}});
    return out;
}

static void check_forward(shape size, weight *w) {
    hr_view in = random_view(&(hr_random){1}, size.batch, size.cols);
    hr_view out = forward(1, w, size.batch, in);
    int limit =
        hr_kernels.input_form[w->matrix.type] == HR_INPUT_WORDS ? HR_WORD_LIMIT : HR_BYTE_LIMIT;
    for (int i = 0; i < size.batch; i++)
        for (int row = 0; row < size.rows; row++)
            check_sum(hr_row(out, i)[row], 0, hr_row(in, i), 1, hr_row(w->plain, row), 1, size.cols,
                      hr_is_quantized(w->matrix.type) ? 0.501 / limit : 0, 0);
    for (int threads = 2; threads <= 5; threads += 3)
        assert_same_rows(forward(threads, w, size.batch, in), out, size.batch, size.rows);
    if (size.batch > 0)
        assert_same_rows(forward(1, w, 1, hr_view_from(in, size.batch - 1, 0)),
                         hr_view_from(out, size.batch - 1, 0), 1, size.rows);
}

static void forward_matches_plain_loops_at_any_thread_count(void **state) {
    (void)state;
    for_each_case(check_forward);
}

static hr_view backward(int threads, const weight *w, int batch, hr_view d_out, bool accumulate) {
    hr_workers workers = workers_of(threads, batch);
    hr_view d_in = random_view(&(hr_random){2}, batch, w->matrix.cols);
    hr_matmul_backward(&workers, &w->matrix, batch, d_in, d_out, accumulate);
    return d_in;
}

static double length_of(const float *values, size_t step, int count) {
    double squares = 0;
    for (int i = 0; i < count; i++)
        squares += pow(values[i * step], 2);
    return sqrt(squares);
}

// Each operand in words moves by at most half a step a value, so the sum by that share of the
// product of their lengths, twice.
static double word_error(const weight *w, const float *d_out, int col) {
    int count = w->matrix.rows;
    if (!hr_is_quantized(w->matrix.type) || !hr_kernels.words_are_faster)
        return 0;
    return sqrt(hr_min(count, HR_WORD_DEPTH)) / HR_WORD_LENGTH * length_of(d_out, 1, count) *
           length_of(w->plain.data + col, w->plain.stride, count);
}

static void check_backward(shape size, weight *w) {
    bool accumulate = w->matrix.type % 2;
    hr_view d_out = random_view(&(hr_random){1}, size.batch, size.rows);
    hr_view before = random_view(&(hr_random){2}, size.batch, size.cols);
    hr_view d_in = backward(1, w, size.batch, d_out, accumulate);
    for (int i = 0; i < size.batch; i++)
        for (int col = 0; col < size.cols; col++)
            check_sum(hr_row(d_in, i)[col], accumulate ? hr_row(before, i)[col] : 0,
                      hr_row(d_out, i), 1, w->plain.data + col, w->plain.stride, size.rows, 0,
                      word_error(w, hr_row(d_out, i), col));
    for (int threads = 2; threads <= 5; threads += 3)
        assert_same_rows(backward(threads, w, size.batch, d_out, accumulate), d_in, size.batch,
                         size.cols);
}

static void backward_matches_plain_loops_at_any_thread_count(void **state) {
    (void)state;
    for_each_case(check_backward);
}

static float *gradient(int threads, weight *w, int batch, hr_view d_out, hr_view in) {
    hr_workers workers = workers_of(threads, batch);
    size_t count = (size_t)hr_round_up(w->matrix.rows, HR_PANEL) * w->matrix.cols;
    w->matrix.gradient = borrow(count, sizeof(float));
    for (size_t i = 0; i < count; i++)
        w->matrix.gradient[i] = 1;
    hr_matmul_gradient(&workers, &w->matrix, batch, d_out, in);
    return w->matrix.gradient;
}

static void check_gradient(shape size, weight *w) {
    if (w->matrix.type != HR_F32)
        return;
    hr_view d_out = random_view(&(hr_random){1}, size.batch, size.rows);
    hr_view in = random_view(&(hr_random){2}, size.batch, size.cols);
    float *sums = gradient(1, w, size.batch, d_out, in);
    int padded = hr_round_up(size.rows, HR_PANEL);
    for (int row = 0; row < padded; row++)
        for (int col = 0; col < size.cols; col++)
            check_sum(*tensor_value(w->weights.tensors, sums, row, col), 1, d_out.data + row,
                      d_out.stride, in.data + col, in.stride, row < size.rows ? size.batch : 0, 0,
                      0);
    for (int threads = 2; threads <= 5; threads += 3)
        assert_memory_equal(gradient(threads, w, size.batch, d_out, in), sums,
                            sizeof *sums * padded * size.cols);
}

static void the_gradient_matches_plain_loops_at_any_thread_count(void **state) {
    (void)state;
    for_each_case(check_gradient);
}

static void tiles_cover_a_product_once(void **state) {
    (void)state;
    hr_random random = {3};
    for (int trial = 0; trial < 300; trial++) {
        hr_matrix matrix = {.type = trial % HR_TYPE_COUNT,
                            .rows = random_int(&random, 1, trial % 3 ? 100 : 3000),
                            .cols = random_int(&random, 1, 9000)};
        int rows = random_int(&random, 1, trial % 5 ? 60 : 900), panels = hr_matrix_panels(&matrix);
        hr_tiling tiling = hr_matmul_tiling(&matrix, rows, random_int(&random, 1, 64));
        bool *covered = borrow(rows, panels);
        int count = 0;
        for (int i = 0; i < hr_tiling_count(&tiling); i++) {
            hr_tile tile = hr_tiling_tile(&tiling, i);
            require(tile.rows > 0 && tile.row + tile.rows <= rows);
            require(tile.panels > 0 && tile.panel + tile.panels <= panels);
            for (int j = 0; j < tile.rows * tile.panels; j++, count++) {
                int cell = (tile.row + j / tile.panels) * panels + tile.panel + j % tile.panels;
                require(!covered[cell]);
                covered[cell] = true;
            }
        }
        assert_int_equal(count, rows * panels);
        return_borrowed();
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(forward_matches_plain_loops_at_any_thread_count),
        cmocka_unit_test(backward_matches_plain_loops_at_any_thread_count),
        cmocka_unit_test(the_gradient_matches_plain_loops_at_any_thread_count),
        cmocka_unit_test(tiles_cover_a_product_once),
    };
    return cmocka_run_group_tests(tests, compute_setup, compute_teardown);
}
