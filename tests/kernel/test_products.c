#include "kernel/checker.h"
#include "nn/matmul.h"

enum { MOST_ROWS = 19, GAP = 3 };

static void *random_panels(hr_random *random, hr_type type, int panels, int cols) {
    size_t bytes = hr_panel_bytes(type, cols), stride = (size_t)hr_round_up(cols, HR_BLOCK);
    uint8_t *tiles = borrow(panels, bytes);
    for (int panel = 0; panel < panels; panel++)
        hr_types[type].pack(tiles + panel * bytes, random_floats(random, HR_PANEL * stride), stride,
                            cols);
    return tiles;
}

// A product of any type, with gaps between the rows of c.
typedef struct {
    hr_type type;
    int rows, panels, depth;
    bool transposed, accumulate; // `a` is [depth][rows]
    float *a;
    const uint8_t *b;
} product;

static product random_product(hr_random *random, hr_type type, int rows, int panels, int depth) {
    return (product){.type = type,
                     .rows = rows,
                     .panels = panels,
                     .depth = depth,
                     .a = random_floats(random, (size_t)rows * depth),
                     .b = random_panels(random, type, panels, depth)};
}

static int c_row(const product *p) {
    return p->panels * HR_PANEL + GAP;
}

static float *new_output(const product *p) {
    float *c = guarded((size_t)p->rows * c_row(p));
    for (int i = 0; p->accumulate && i < p->rows * c_row(p); i++)
        if (i % c_row(p) < p->panels * HR_PANEL)
            c[i] = (float)(i % 5) / 4;
    return c;
}

static void run_tile(const hr_kernel_set *set, const product *p, float *c, hr_tile tile) {
    size_t panel_bytes = hr_panel_bytes(p->type, p->depth);
    size_t a_row = p->transposed ? 1 : p->depth, a_step = p->transposed ? p->rows : 1;
    const void *b = p->b + tile.panel * panel_bytes;
    c += tile.row * c_row(p) + tile.panel * HR_PANEL;
    if (!hr_is_quantized(p->type)) {
        set->gemm[p->type](&(hr_gemm){p->a + tile.row * a_row, a_row, a_step, b, panel_bytes,
                                      hr_panel_bytes(p->type, 1), c, c_row(p), HR_PANEL, tile.rows,
                                      tile.panels, p->depth, p->accumulate, 0});
        return;
    }
    int blocks = hr_ceil_div(p->depth, HR_BLOCK);
    hr_input_form form = tested.input_form[p->type]; // for the scalar reference too
    size_t row_bytes = blocks * hr_input_block_bytes(form);
    uint8_t *a = borrow(tile.rows, row_bytes);
    for (int row = 0; row < tile.rows; row++)
        set->quantize[form](a + row * row_bytes, p->a + (tile.row + row) * a_row, p->depth);
    set->gemm_quantized[p->type][form](
        &(hr_quantized_gemm){a, b, c, c_row(p), tile.rows, tile.panels, blocks, p->accumulate});
}

static float *run(const hr_kernel_set *set, const product *p) {
    float *c = new_output(p);
    run_tile(set, p, c, (hr_tile){0, p->rows, 0, p->panels});
    check_guards(c, (size_t)p->rows * c_row(p));
    for (int i = 0; i < p->rows * c_row(p); i++)
        require((c[i] == UNTOUCHED) == (i % c_row(p) >= p->panels * HR_PANEL));
    return c;
}

static void products_agree_with_scalar(void **state) {
    (void)state;
    static const int depths[] = {1, 2, 3, 31, 32, 33, 97};
    hr_random random = {1};
    for (hr_type type = 0; type < HR_TYPE_COUNT; type++) {
        for (int rows = 0; rows <= MOST_ROWS; rows++) {
            for (size_t i = 0; i < HR_COUNT(depths); i++) {
                // One or two rows read several far-apart panels at once.
                int panels = random_int(&random, 1, rows <= 2 ? 14 : 5);
                product p = random_product(&random, type, rows, panels, depths[i]);
                p.accumulate = random_int(&random, 0, 1);
                p.transposed = !hr_is_quantized(type) && random_int(&random, 0, 1);
                const float *expected = run(&scalar, &p), *actual = run(&tested, &p);
                for (int j = 0; j < rows * c_row(&p); j++)
                    assert_near(actual[j], expected[j], sum_tolerance(p.depth, p.depth + 1));
                return_borrowed();
            }
        }
    }
}

static void a_result_does_not_depend_on_the_shape_of_the_call(void **state) {
    (void)state;
    hr_random random = {2};
    for (hr_type type = 0; type < HR_TYPE_COUNT; type++) {
        product p = random_product(&random, type, MOST_ROWS, 5, 70);
        const float *whole = run(&tested, &p);
        for (int rows = 1; rows <= MOST_ROWS; rows++) {
            float *c = new_output(&p);
            int panels = 1 + rows % p.panels;
            for (int row = 0; row < p.rows; row += rows)
                for (int panel = 0; panel < p.panels; panel += panels)
                    run_tile(&tested, &p, c,
                             (hr_tile){row, hr_min(rows, p.rows - row), panel,
                                       hr_min(panels, p.panels - panel)});
            assert_memory_equal(c, whole, sizeof *c * p.rows * c_row(&p));
        }
    }
}

static void a_sum_may_be_cut_anywhere(void **state) {
    (void)state;
    hr_random random = {3};
    for (hr_type type = 0; type < HR_Q8; type++) {
        product p = random_product(&random, type, 7, 1, 20);
        p.transposed = true;
        const float *whole = run(&tested, &p);
        for (int cut = 1; cut < p.depth; cut++) {
            product first = p, second = p;
            first.depth = cut;
            second.depth -= cut;
            second.a += cut * p.rows;
            second.b += hr_panel_bytes(type, cut);
            second.accumulate = true;
            float *c = run(&tested, &first);
            run_tile(&tested, &second, c, (hr_tile){0, p.rows, 0, 1});
            assert_memory_equal(c, whole, sizeof *c * p.rows * c_row(&p));
        }
    }
}

static void an_input_that_is_not_finite_spoils_its_row_alone(void **state) {
    (void)state;
    static const float faults[] = {NAN, INFINITY, -INFINITY};
    hr_random random = {4};
    for (hr_type type = 0; type < HR_TYPE_COUNT; type++) {
        for (int col = 0; col < 45; col++) {
            product p = random_product(&random, type, 7, 1, 45);
            int spoiled = col % p.rows;
            p.a[spoiled * p.depth + col] = faults[col % 3];
            const float *c = run(&tested, &p);
            for (int i = 0; i < p.rows * HR_PANEL; i++)
                require(!isfinite(c[i / HR_PANEL * c_row(&p) + i % HR_PANEL]) ==
                        (i / HR_PANEL == spoiled));
        }
    }
}

static const int limits[] = {[HR_INPUT_WORDS] = HR_WORD_LIMIT, [HR_INPUT_BYTES] = HR_BYTE_LIMIT};

static void the_largest_sums_do_not_overflow(void **state) {
    (void)state;
    static const struct {
        hr_type type;
        int byte, weight;
    } cases[] = {{HR_Q8, -128, -128}, {HR_Q8, 127, 127}, {HR_Q4, 0, -8}, {HR_Q4, 0xff, 7}};
    for (size_t i = 0; i < 2 * HR_COUNT(cases); i++) {
        hr_type type = cases[i / 2].type;
        int input = (i % 2 ? 1 : -1) * limits[tested.input_form[type]],
            weight = cases[i / 2].weight;
        uint16_t *block = borrow(1, hr_types[type].block_bytes);
        memset(block, cases[i / 2].byte, hr_types[type].block_bytes);
        for (int row = 0; row < HR_PANEL; row++)
            block[row] = hr_float_to_f16(1);
        float inputs[MOST_ROWS * HR_BLOCK];
        for (size_t k = 0; k < HR_COUNT(inputs); k++)
            inputs[k] = (float)input;
        product p = {type, MOST_ROWS, 1, HR_BLOCK, .a = inputs, .b = (const uint8_t *)block};
        const float *c = run(&tested, &p);
        for (int j = 0; j < MOST_ROWS * HR_PANEL; j++)
            assert_near(c[j / HR_PANEL * c_row(&p) + j % HR_PANEL], HR_BLOCK * input * weight, 0);
    }
}

static void check_quantised(hr_input_form form, const float *in, int count, float size) {
    int blocks = hr_ceil_div(count, HR_BLOCK), limit = limits[form], sum = 0;
    void *out = borrow(blocks, hr_input_block_bytes(form));
    memset(out, 0x55, blocks * hr_input_block_bytes(form));
    tested.quantize[form](out, in, count);
    for (int k = 0; k < blocks * HR_BLOCK; k++) {
        const hr_word_block *words = out;
        const hr_byte_block *bytes = out;
        int block = k / HR_BLOCK, at = k % HR_BLOCK;
        double scale = form == HR_INPUT_WORDS ? words[block].scale : bytes[block].scale;
        int value = form == HR_INPUT_WORDS ? words[block].values[hr_word_place(at)]
                                           : bytes[block].values[at];
        require(abs(value) <= (k < count ? limit : 0));
        require(scale <= size / limit);
        // A block whose step would be subnormal becomes zeros.
        assert_near(value * scale, k < count ? in[k] : 0,
                    scale * (0.5 + limit * FLT_EPSILON) + limit * FLT_MIN);
        sum = (at ? sum : 0) + value;
        require(form == HR_INPUT_WORDS || at < HR_BLOCK - 1 || bytes[block].sum == sum);
    }
}

static void inputs_are_quantised_to_the_nearest_step(void **state) {
    (void)state;
    static const float sizes[] = {1, 1e-30F, FLT_MAX, 0, 1e-37F, 1e-44F};
    hr_random random = {5};
    for (int count = 1; count <= 70; count++) {
        for (size_t i = 0; i < HR_COUNT(sizes); i++) {
            float *in = random_floats(&random, count);
            rescale(in, sizes[i], count);
            for (hr_input_form form = 0; form < HR_INPUT_FORMS; form++)
                check_quantised(form, in, count, sizes[i]);
        }
        return_borrowed();
    }
}

static void unpacking_gives_what_read_row_does(void **state) {
    (void)state;
    hr_random random = {6};
    for (hr_type type = 0; type < HR_TYPE_COUNT; type++) {
        for (int cols = 1; cols < 70; cols += 3) {
            const void *panel = random_panels(&random, type, 1, cols);
            size_t room = (size_t)hr_round_up(cols, hr_types[type].block_cols) * HR_PANEL;
            float *out = guarded(room), row[70];
            tested.unpack[type](out, panel, cols);
            check_guards(out, room);
            for (int lane = 0; lane < HR_PANEL; lane++) {
                hr_types[type].read_row(row, panel, lane, cols);
                for (int col = 0; col < cols; col++)
                    assert_same_bits(out[col * HR_PANEL + lane], row[col]);
            }
        }
    }
}

static void transposes(void **state) {
    (void)state;
    enum { SIZE = HR_PANEL * HR_PANEL };
    float *in = random_floats(&(hr_random){7}, SIZE), *out = guarded(SIZE);
    tested.transpose(out, in);
    check_guards(out, SIZE);
    for (int i = 0; i < SIZE; i++)
        assert_same_bits(out[i], in[i % HR_PANEL * HR_PANEL + i / HR_PANEL]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_agree_with_scalar),
        cmocka_unit_test(a_result_does_not_depend_on_the_shape_of_the_call),
        cmocka_unit_test(a_sum_may_be_cut_anywhere),
        cmocka_unit_test(an_input_that_is_not_finite_spoils_its_row_alone),
        cmocka_unit_test(the_largest_sums_do_not_overflow),
        cmocka_unit_test(inputs_are_quantised_to_the_nearest_step),
        cmocka_unit_test(unpacking_gives_what_read_row_does),
        cmocka_unit_test(transposes),
    };
    return check_each_set(tests, HR_COUNT(tests));
}
