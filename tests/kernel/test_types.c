#include "support/compute.h"

#include <float.h>
#include <math.h>

typedef struct {
    float (*widen)(uint16_t);
    uint16_t (*narrow)(float);
    int fraction_bits, bias;
} format;

static const format formats[] = {{hr_f16_to_float, hr_float_to_f16, 10, 15},
                                 {hr_bf16_to_float, hr_float_to_bf16, 7, 127}};

// By the definition, with infinity's pattern as the next power of two.
static double magnitude(const format *type, int bits) {
    int exponent = bits >> type->fraction_bits, one = 1 << type->fraction_bits;
    return ldexp(bits % one + (exponent ? one : 0),
                 hr_max(1, exponent) - type->bias - type->fraction_bits);
}

static void check_both_signs(const format *type, float value, int expected) {
    if (type->narrow(value) != expected || type->narrow(-value) != (expected | 0x8000))
        fail_at(__FILE__, __LINE__, "%a does not become %#x", value, expected);
}

static void every_16_bit_value_and_every_tie_converts(void **state) {
    (void)state;
    for (const format *type = formats; type < formats + HR_COUNT(formats); type++) {
        int infinity = (2 * type->bias + 1) << type->fraction_bits;
        for (int bits = 0; bits < infinity; bits++) {
            float value = (float)magnitude(type, bits);
            assert_same_bits(type->widen(bits), value);
            assert_same_bits(type->widen(bits | 0x8000), -value);
            check_both_signs(type, value, bits);
            float tie = (float)((value + magnitude(type, bits + 1)) / 2);
            check_both_signs(type, nextafterf(tie, 0), bits);
            check_both_signs(type, tie, bits + bits % 2);
            check_both_signs(type, nextafterf(tie, INFINITY), bits + 1);
        }
        require(type->widen(infinity) == INFINITY && type->widen(infinity | 0x8000) == -INFINITY);
        check_both_signs(type, FLT_MAX, infinity);
        check_both_signs(type, INFINITY, infinity);
        for (int bits = infinity + 1; bits < 0x8000; bits++)
            require(isnan(type->widen(bits)) && isnan(type->widen(bits | 0x8000)));
        static const uint32_t nans[] = {0x7f800001, 0x7fc00000, 0x7fffffff, 0xffffffff};
        for (size_t i = 0; i < HR_COUNT(nans); i++)
            require(isnan(type->widen(type->narrow(hr_float_from_bits(nans[i])))));
    }
}

enum { STRIDE = 128 };

static float *pack_and_read(hr_type type, const float *rows, int cols) {
    void *panel = borrow(hr_panel_bytes(type, cols), 1);
    hr_types[type].pack(panel, rows, STRIDE, cols);
    float *read = borrow(HR_PANEL * cols, sizeof *read);
    for (int row = HR_PANEL - 1; row >= 0; row--) // so that an overrun spoils a finished row
        hr_types[type].read_row(read + row * cols, panel, row, cols);
    return read;
}

static void rows_come_back_from_a_panel(void **state) {
    (void)state;
    // For values up to 1: half a step, and for q8 the rounding of its scale. q4's short side
    // ends a step early.
    static const double tolerances[HR_TYPE_COUNT] = {
        [HR_F16] = 0x1p-12, [HR_BF16] = 0x1p-9, [HR_Q8] = 0.5 / 127 + 0x1p-11, [HR_Q4] = 1.5 / 8};
    static const int widths[] = {1, 3, 31, 32, 33, 100};
    hr_random random = {1};
    for (hr_type type = 0; type < HR_TYPE_COUNT; type++) {
        for (size_t i = 0; i < HR_COUNT(widths); i++) {
            int cols = widths[i];
            float *rows = borrow(HR_PANEL * STRIDE, sizeof *rows);
            for (int row = 1; row < HR_PANEL; row++)
                memcpy(rows + row * STRIDE, random_floats(&random, cols), cols * sizeof *rows);
            const float *read = pack_and_read(type, rows, cols);
            for (int j = 0; j < HR_PANEL * cols; j++)
                assert_near(read[j], rows[j / cols * STRIDE + j % cols],
                            j < cols ? 0 : tolerances[type]);
        }
    }
}

static void packing_hides_no_value_that_is_not_finite(void **state) {
    (void)state;
    static const float faults[] = {NAN, INFINITY, -INFINITY};
    hr_random random = {2};
    for (hr_type type = 0; type < HR_TYPE_COUNT; type++) {
        float *rows = random_floats(&random, HR_PANEL * STRIDE);
        for (int row = 0; row < 3; row++)
            rows[row * STRIDE + 5] = faults[row];
        const float *read = pack_and_read(type, rows, HR_BLOCK);
        for (int row = 0; row < HR_PANEL; row++)
            require(!isfinite(read[row * HR_BLOCK + 5]) == (row < 3));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_16_bit_value_and_every_tie_converts),
        cmocka_unit_test(rows_come_back_from_a_panel),
        cmocka_unit_test(packing_hides_no_value_that_is_not_finite),
    };
    return cmocka_run_group_tests(tests, compute_setup, compute_teardown);
}
