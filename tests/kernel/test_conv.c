// The convolutions of nn/conv.h on each kernel set, against direct sums in double.
#include "kernel/checker.h"
#include "nn/conv_plan.h"

enum { TAPS = 9, SMALLEST = 2, LARGEST = 19 };

// The transforms amplify independent errors this much at the worst point of a tile, and a test
// looks at enough values to meet 6 standard deviations.
static double amplification(hr_conv_shape shape) {
    static const double by_tile[] = {[2] = 3, [4] = 8, [5] = 21, [7] = 127};
    return 6 * by_tile[hr_conv_cut(shape).tile];
}

typedef struct {
    hr_conv_shape shape;
    int boards;
    size_t points;
    float *filter, *in, *d_out;
} sample;

static sample random_sample(hr_random *random, hr_conv_shape shape, int boards) {
    hr_kernels = tested;
    sample s = {
        .shape = shape, .boards = boards, .points = (size_t)boards * shape.size * shape.size};
    s.filter = random_floats(random, (size_t)TAPS * shape.in * shape.out);
    s.in = random_floats(random, s.points * shape.in);
    s.d_out = random_floats(random, s.points * shape.out);
    return s;
}

// Of a sum of products of values that are uniform in [-1, 1).
static double typical_sum(size_t terms) {
    return sqrt((double)terms) / 3;
}

// A rounding moves a value by 0.3 epsilon of itself, as a standard deviation. The transforms have
// about 16 in a row, and those of a growing sum count half.
static double tolerance(hr_conv_shape shape, size_t terms, size_t depth) {
    return amplification(shape) * 0.3 * FLT_EPSILON * sqrt(16 + (double)depth / 2) *
           typical_sum(terms);
}

// A word's step is sqrt(depth) / HR_WORD_LENGTH of a typical value, and both operands are rounded.
static double rounded_tolerance(hr_conv_shape shape, size_t terms, size_t depth) {
    return amplification(shape) * sqrt(2 * (double)depth / 12) / HR_WORD_LENGTH *
           typical_sum(terms);
}

// Adds to each of `out`, `d_in` and `d_filter` that is given.
static void convolve_directly(const sample *s, double *out, double *d_in, double *d_filter) {
    const int size = s->shape.size, ins = s->shape.in, outs = s->shape.out;
    for (size_t point = 0; point < s->points; point++) {
        for (int tap = 0; tap < TAPS; tap++) {
            int down = tap / 3 - 1, right = tap % 3 - 1;
            int y = (int)point / size % size + down, x = (int)point % size + right;
            if (y < 0 || y >= size || x < 0 || x >= size)
                continue;
            size_t from = (point + down * size + right) * ins;
            for (int i = 0; i < ins; i++) {
                for (int panel = 0; panel < outs; panel += HR_PANEL) {
                    size_t weight = panel * TAPS * ins + (tap * ins + i) * HR_PANEL;
                    size_t to = point * outs + panel;
                    for (int o = 0; out && o < HR_PANEL; o++)
                        out[to + o] += (double)s->filter[weight + o] * s->in[from + i];
                    for (int o = 0; d_in && o < HR_PANEL; o++)
                        d_in[from + i] += (double)s->filter[weight + o] * s->d_out[to + o];
                    for (int o = 0; d_filter && o < HR_PANEL; o++)
                        d_filter[weight + o] += (double)s->in[from + i] * s->d_out[to + o];
                }
            }
        }
    }
}

typedef struct {
    void (*transform)(hr_conv_shape, float *, const float *);
    void (*run)(hr_conv_shape, int, float *, const float *, const float *, hr_conv_finish, float *);
} direction;

static const direction forward = {hr_conv_transform, hr_conv_forward};
static const direction rounded = {hr_conv_transform_rounded, hr_conv_forward_rounded};
static const direction backward = {hr_conv_transform_backward, hr_conv_backward};

static void run_into(const sample *s, direction way, float *out, const float *in,
                     hr_conv_finish finish) {
    size_t weights = hr_conv_transformed_floats(s->shape);
    size_t room = hr_conv_scratch_floats(s->shape, s->boards);
    float *transformed = guarded(weights), *scratch = guarded(room);
    way.transform(s->shape, transformed, s->filter);
    way.run(s->shape, s->boards, out, in, transformed, finish, scratch);
    check_guards(transformed, weights);
    check_guards(scratch, room);
}

static float *run(const sample *s, direction way, hr_conv_finish finish) {
    bool back = way.run == backward.run;
    size_t count = s->points * (back ? s->shape.in : s->shape.out);
    float *out = guarded(count);
    run_into(s, way, out, back ? s->d_out : s->in, finish);
    check_guards(out, count);
    return out;
}

// In two calls, and on top of UNTOUCHED / 4096.
static float *run_gradient(const sample *s) {
    size_t weights = hr_conv_transformed_floats(s->shape);
    size_t room = hr_conv_scratch_floats(s->shape, s->boards);
    size_t count = (size_t)TAPS * s->shape.in * s->shape.out;
    float *sums = guarded(weights), *scratch = guarded(room), *d_filter = guarded(count);
    memset(sums, 0, weights * sizeof *sums);
    rescale(d_filter, 1.0F / 4096, (int)count);
    int first = s->boards / 5;
    size_t point = (size_t)first * s->shape.size * s->shape.size;
    hr_conv_gradient(s->shape, first, sums, s->d_out, s->in, scratch);
    hr_conv_gradient(s->shape, s->boards - first, sums, s->d_out + point * s->shape.out,
                     s->in + point * s->shape.in, scratch);
    hr_conv_add_gradient(s->shape, d_filter, sums);
    check_guards(sums, weights);
    check_guards(scratch, room);
    check_guards(d_filter, count);
    return d_filter;
}

static void compare(const float *actual, const double *expected, size_t count, double start,
                    double allowed) {
    for (size_t i = 0; i < count; i++)
        assert_near(actual[i], start + expected[i], allowed);
}

static void check(hr_random *random, hr_conv_shape shape, int boards) {
    sample s = random_sample(random, shape, boards);
    size_t outs = s.points * shape.out, ins = s.points * shape.in;
    size_t weights = (size_t)TAPS * shape.in * shape.out;
    double *out = borrow(outs, sizeof *out), *d_in = borrow(ins, sizeof *d_in);
    double *d_filter = borrow(weights, sizeof *d_filter);
    convolve_directly(&s, out, d_in, d_filter);
    const hr_conv_finish plain = {0};
    compare(run(&s, forward, plain), out, outs, 0, tolerance(shape, TAPS * shape.in, shape.in));
    compare(run(&s, rounded, plain), out, outs, 0,
            rounded_tolerance(shape, TAPS * shape.in, shape.in));
    compare(run(&s, backward, plain), d_in, ins, 0, tolerance(shape, TAPS * shape.out, shape.out));
    compare(run_gradient(&s), d_filter, weights, UNTOUCHED / 4096,
            tolerance(shape, s.points, s.points / 9));
    return_borrowed();
}

static void every_size_agrees_with_direct_sums(void **state) {
    (void)state;
    hr_random random = {1};
    for (int size = SMALLEST; size <= LARGEST; size++)
        check(&random, (hr_conv_shape){size, 32, 16}, size < 10 ? 2 : 1);
}

static void any_channels_and_batch_agree_with_direct_sums(void **state) {
    (void)state;
    static const hr_conv_shape shapes[] = {{7, 48, 16}, {7, 80, 64},  {9, 48, 32},
                                           {4, 64, 96}, {2, 512, 16}, {2, 528, 16}};
    hr_random random = {2};
    for (size_t i = 0; i < HR_COUNT(shapes); i++)
        check(&random, shapes[i], 1 + (int)i % 2);
    for (int boards = 3; boards < 8; boards++)
        check(&random, (hr_conv_shape){3, 32, 16}, boards);
    hr_conv_shape shape = {7, 16, 16};
    check(&random, shape, 4 * hr_conv_best_boards(shape) + 1);
}

static void each_finish_is_applied_in_order(void **state) {
    (void)state;
    hr_random random = {3};
    for (int parts = 0; parts < 32; parts++) {
        hr_conv_shape shape = {parts % 3 ? 7 : 9, 16, 32};
        sample s = random_sample(&random, shape, parts == 15 ? 2 * hr_conv_best_boards(shape) : 1);
        bool back = parts & 16, in_place = parts % 8 > 3;
        direction way = back ? backward : forward;
        int channels = back ? shape.in : shape.out;
        size_t count = s.points * channels;
        float *bias = random_floats(&random, channels), *residual = random_floats(&random, count);
        float *gate = random_floats(&random, count), *out = guarded(count);
        gate[0] = 0;
        gate[1] = NAN;
        memcpy(out, residual, count * sizeof *out);
        hr_conv_finish finish = {parts & 1 ? bias : NULL, in_place ? out : residual, parts & 4,
                                 parts & 8 ? gate : NULL};
        finish.residual = parts & 2 ? finish.residual : NULL;
        run_into(&s, way, out, back ? s.d_out : s.in, finish);
        check_guards(out, count);
        const float *sums = run(&s, way, (hr_conv_finish){0});
        for (size_t i = 0; i < count; i++) {
            float sum = sums[i] + (finish.bias ? bias[i % channels] : 0);
            sum += finish.residual ? residual[i] : 0;
            bool shut = (finish.relu && sum < 0) || (finish.gate && !(gate[i] > 0));
            require(out[i] == (shut ? 0 : sum));
        }
        return_borrowed();
    }
}

static void rounding_keeps_its_precision_at_any_scale(void **state) {
    (void)state;
    static const float scales[] = {0, 1e-12F, 1e15F};
    hr_random random = {5};
    for (size_t i = 0; i < HR_COUNT(scales); i++) {
        hr_conv_shape shape = {5, 32, 16};
        sample s = random_sample(&random, shape, 1);
        rescale(s.in, scales[i], (int)s.points * shape.in);
        double *out = borrow(s.points * shape.out, sizeof *out);
        convolve_directly(&s, out, NULL, NULL);
        compare(run(&s, rounded, (hr_conv_finish){0}), out, s.points * shape.out, 0,
                scales[i] * rounded_tolerance(shape, TAPS * shape.in, shape.in));
    }
}

static void check_alone(hr_random *random, direction way, hr_conv_shape shape) {
    sample s = random_sample(random, shape, 2 * hr_conv_best_boards(shape) + 1);
    size_t area = (size_t)shape.size * shape.size;
    s.in[0] = NAN;
    const hr_conv_finish relu = {.relu = true};
    const float *together = run(&s, way, relu);
    require(isnan(together[0]));
    for (int first = 1, count = 1; first < s.boards; first += count++) {
        sample part = s;
        part.boards = hr_min(count, s.boards - first);
        part.points = part.boards * area;
        part.in += first * area * shape.in;
        assert_memory_equal(run(&part, way, relu), together + first * area * shape.out,
                            part.points * shape.out * sizeof(float));
    }
    return_borrowed();
}

static void a_board_has_the_same_bits_in_any_batch(void **state) {
    (void)state;
    static const hr_conv_shape shapes[] = {{5, 32, 16}, {7, 48, 16}, {9, 48, 32}, {19, 16, 16}};
    hr_random random = {4};
    for (size_t i = 0; i < 2 * HR_COUNT(shapes); i++)
        check_alone(&random, i % 2 ? rounded : forward, shapes[i / 2]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_size_agrees_with_direct_sums),
        cmocka_unit_test(any_channels_and_batch_agree_with_direct_sums),
        cmocka_unit_test(each_finish_is_applied_in_order),
        cmocka_unit_test(rounding_keeps_its_precision_at_any_scale),
        cmocka_unit_test(a_board_has_the_same_bits_in_any_batch),
    };
    return check_each_set(tests, HR_COUNT(tests));
}
