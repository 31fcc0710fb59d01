#include "kernel/checker.h"

enum { MOST_ROWS = 14, MOST_PANELS = 5, GAP = 3 };

typedef struct {
    int rows, panels, depth;
    float *a, *b; // [rows][depth] and [panels][depth][16]
} product;

static product random_product(hr_random *random, int rows, int panels, int depth) {
    return (product){rows, panels, depth, random_floats(random, (size_t)rows * depth),
                     random_floats(random, (size_t)panels * depth * HR_PANEL)};
}

static int c_row(const product *p) {
    return p->panels * HR_PANEL + GAP;
}

static float *run(const product *p, bool accumulate) {
    static hr_word_row a[MOST_ROWS];
    static hr_word_panel b[MOST_PANELS];
    memset(a, 0x55, sizeof a);
    memset(b, 0x55, sizeof b);
    for (int row = 0; row < p->rows; row++)
        tested.round_row(&a[row], p->a + row * p->depth, p->depth);
    for (int panel = 0; panel < p->panels; panel++)
        tested.round_panel(&b[panel], p->b + panel * p->depth * HR_PANEL, p->depth);
    float *c = guarded((size_t)p->rows * c_row(p));
    tested.gemm_words(&(hr_word_gemm){a, b, c, c_row(p), p->rows, p->panels, p->depth, accumulate});
    check_guards(c, (size_t)p->rows * c_row(p));
    for (int i = 0; i < p->rows * GAP; i++)
        require(c[(i / GAP + 1) * c_row(p) - 1 - i % GAP] == UNTOUCHED);
    return c;
}

// Rounding moves each operand by at most sqrt(depth) / 2 steps, of the HR_WORD_LENGTH that it has.
static void check(const product *p, bool accumulate) {
    const float *c = run(p, accumulate);
    for (int row = 0; row < p->rows; row++) {
        for (int column = 0; column < p->panels * HR_PANEL; column++) {
            const float *b = p->b + column / HR_PANEL * p->depth * HR_PANEL + column % HR_PANEL;
            double start = accumulate ? UNTOUCHED : 0, sum = 0, a_squares = 0, b_squares = 0;
            for (int k = 0; k < p->depth; k++) {
                double left = p->a[row * p->depth + k], right = b[k * HR_PANEL];
                sum += left * right;
                a_squares += left * left;
                b_squares += right * right;
            }
            assert_near(c[row * c_row(p) + column], start + sum,
                        1.01 * sqrt(p->depth * a_squares * b_squares) / HR_WORD_LENGTH +
                            start * FLT_EPSILON);
        }
    }
    return_borrowed();
}

static void products_are_within_their_rounding(void **state) {
    (void)state;
    static const int depths[] = {1, 2, 3, 16, 33, HR_WORD_DEPTH - 1, HR_WORD_DEPTH};
    hr_random random = {1};
    for (int rows = 0; rows <= MOST_ROWS; rows++) {
        for (size_t i = 0; i < HR_COUNT(depths); i++) {
            product p = random_product(&random, rows, 1 + (rows + (int)i) % MOST_PANELS, depths[i]);
            check(&p, random_int(&random, 0, 1));
        }
    }
}

static void sizes_and_outliers_cost_no_precision(void **state) {
    (void)state;
    static const float sizes[] = {1e-30F, 1e-22F, 1, 1e25F, 0};
    hr_random random = {2};
    for (size_t i = 0; i < 2 * HR_COUNT(sizes); i++) {
        product p = random_product(&random, 7, 1, 100);
        p.a[17] = p.b[40] = i % 2 ? -1e6F : 0;
        rescale(p.a, sizes[i / 2], p.rows * p.depth);
        check(&p, false);
    }
}

static void the_largest_sums_do_not_overflow(void **state) {
    (void)state;
    for (int sign = -1; sign <= 1; sign += 2) {
        product p = random_product(&(hr_random){3}, 7, 1, HR_WORD_DEPTH);
        for (int i = 0; i < p.depth * HR_PANEL; i++)
            p.a[i % (p.rows * p.depth)] = (float)sign * (p.b[i] = 1.999F);
        check(&p, false);
    }
}

static void an_input_that_is_not_finite_spoils_its_row_alone(void **state) {
    (void)state;
    static const float faults[] = {NAN, INFINITY, -INFINITY};
    hr_random random = {4};
    for (int k = 0; k < 45; k++) {
        product p = random_product(&random, 7, 1, 45);
        int spoiled = k % p.rows;
        p.a[spoiled * p.depth + k] = faults[k % 3];
        const float *c = run(&p, false);
        for (int i = 0; i < p.rows * HR_PANEL; i++)
            require(!isfinite(c[i / HR_PANEL * c_row(&p) + i % HR_PANEL]) ==
                    (i / HR_PANEL == spoiled));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_are_within_their_rounding),
        cmocka_unit_test(sizes_and_outliers_cost_no_precision),
        cmocka_unit_test(the_largest_sums_do_not_overflow),
        cmocka_unit_test(an_input_that_is_not_finite_spoils_its_row_alone),
    };
    return check_each_set(tests, HR_COUNT(tests));
}
