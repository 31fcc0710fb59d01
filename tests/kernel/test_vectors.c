#include "kernel/checker.h"

enum { LONGEST = 75 };

// Of an exponential: its series' error of 2e-7, and a few roundings.
static const double relative_error = 2e-7 + 3 * FLT_EPSILON;
// Kernels may take an exponential below exp(-60) for zero.
static const double negligible = 1e-26;

static void dot_and_max_agree_with_scalar(void **state) {
    (void)state;
    hr_random random = {1};
    for (int count = 0; count <= LONGEST; count++) {
        float *a = random_floats(&random, count), *b = random_floats(&random, count);
        assert_near(tested.dot(a, b, count), scalar.dot(a, b, count), sum_tolerance(count, count));
        for (int i = 0; i < count; i++)
            a[i] -= 2;
        assert_same_bits(tested.max(a, count), scalar.max(a, count));
        for (int i = 0; i < count; i++) {
            a[i] = (float)i;
            assert_same_bits(tested.max(a, count), (float)i);
        }
    }
}

static void exponentials_agree_with_scalar(void **state) {
    (void)state;
    hr_random random = {2};
    for (int trial = 0; trial < 4 * LONGEST; trial++) {
        int count = trial % LONGEST;
        float *in = random_floats(&random, count), *out = guarded(count), expected[LONGEST];
        rescale(in, trial % 2 ? 3 : 100, count);
        float top = scalar.max(in, count), sum = scalar.exp_sum(expected, in, count, top, 0.7F);
        float actual = tested.exp_sum(out, in, count, top, 0.7F);
        assert_near(actual, sum, sum * relative_error + sum_tolerance(count, sum));
        check_guards(out, count);
        for (int i = 0; i < count; i++)
            assert_near(out[i], expected[i], expected[i] * relative_error + negligible);
        assert_same_bits(tested.exp_sum(in, in, count, top, 0.7F), actual);
        assert_memory_equal(in, out, count * sizeof *in);
    }
}

static void sigmoids_agree_with_scalar(void **state) {
    (void)state;
    hr_random random = {3};
    for (int trial = 0; trial < 4 * LONGEST; trial++) {
        int count = trial % LONGEST;
        float *in = random_floats(&random, count), *out = guarded(count), expected[LONGEST];
        rescale(in, trial % 2 ? 5 : 200, count);
        scalar.sigmoid(expected, in, count);
        tested.sigmoid(out, in, count);
        check_guards(out, count);
        for (int i = 0; i < count; i++) {
            assert_near(out[i], expected[i], expected[i] * relative_error + negligible);
            tested.sigmoid(in + i, in + i, 1);
            assert_same_bits(in[i], out[i]);
        }
    }
}

static void nan_and_infinity_pass_through(void **state) {
    (void)state;
    enum { COUNT = 43 };
    hr_random random = {4};
    for (int at = 0; at < COUNT; at++) {
        float *in = random_floats(&random, COUNT), out[COUNT];
        for (int i = 0; i < 2; i++) {
            in[at] = i ? INFINITY : NAN;
            require(!isfinite(tested.dot(in, in, COUNT)));
            require(isnan(tested.exp_sum(out, in, COUNT, tested.max(in, COUNT), 1)));
            tested.sigmoid(out, in, COUNT);
            require(i ? out[at] == 1 : isnan(out[at]));
        }
        in[at] = -INFINITY;
        require(isfinite(tested.exp_sum(out, in, COUNT, 1, 1)) && out[at] == 0);
        tested.sigmoid(out, in, COUNT);
        assert_near(out[at], 0, negligible);
    }
}

static void narrows_to_f16_as_scalar_does(void **state) {
    (void)state;
    // Every f16, every tie between two, and the floats next to those.
    for (uint32_t top = 0; top < 1 << 20; top += 7) {
        float in[21];
        uint16_t out[22];
        for (uint32_t i = 0; i < 21; i++)
            in[i] = hr_float_from_bits(((top + i / 3) << 12) + i % 3 - 1);
        out[21] = 0xabcd;
        tested.to_f16(out, in, 21);
        require(out[21] == 0xabcd);
        for (int i = 0; i < 21; i++)
            require(isnan(in[i]) ? isnan(hr_f16_to_float(out[i]))
                                 : out[i] == hr_float_to_f16(in[i]));
    }
}

static void an_unknown_set_is_refused(void **state) {
    (void)state;
    hr_kernel_set set;
    assert_fails(hr_kernels_select(&set, "mmx", &test_error), "'mmx'");
    require(strstr(test_error.message, tested.name));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dot_and_max_agree_with_scalar),
        cmocka_unit_test(exponentials_agree_with_scalar),
        cmocka_unit_test(sigmoids_agree_with_scalar),
        cmocka_unit_test(nan_and_infinity_pass_through),
        cmocka_unit_test(narrows_to_f16_as_scalar_does),
        cmocka_unit_test(an_unknown_set_is_refused),
    };
    return check_each_set(tests, HR_COUNT(tests));
}
