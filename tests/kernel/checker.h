// Runs a program's tests once for each instruction set that this machine has.
#ifndef HR_TESTS_KERNEL_CHECKER_H
#define HR_TESTS_KERNEL_CHECKER_H

#include "base/memory.h"
#include "kernel/kernel.h"
#include "support/samples.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

static hr_kernel_set scalar, tested;

// An output starts as this, so that a stray write and a missed one both show.
#define UNTOUCHED 12345.0F
enum { GUARD = 2 * HR_PANEL };

static inline float *guarded(size_t count) {
    float *values = borrow(count + 2 * (size_t)GUARD, sizeof *values);
    for (size_t i = 0; i < count + 2 * (size_t)GUARD; i++)
        values[i] = UNTOUCHED;
    return values + GUARD;
}

static inline void check_guards(const float *values, size_t count) {
    for (int i = 0; i < GUARD; i++)
        require(values[-1 - i] == UNTOUCHED && values[count + i] == UNTOUCHED);
}

static inline void rescale(float *values, float factor, int count) {
    for (int i = 0; i < count; i++)
        values[i] *= factor;
}

// Each of two sums of products is within terms * epsilon / 2 * the sum of magnitudes of the truth.
static inline double sum_tolerance(int terms, double magnitudes) {
    return (terms + 1) * (double)FLT_EPSILON * magnitudes;
}

static inline int checker_teardown(void **state) {
    (void)state;
    return_borrowed();
    return 0;
}

// An emulated build names its one set in CHECKED_SET, and fails without it.
static inline int check_each_set(const struct CMUnitTest *tests, size_t count) {
#ifdef CHECKED_SET
    static const char *const names[] = {CHECKED_SET};
#else
    static const char *const names[] = {"scalar", "avx2", "avx512", "neon"};
#endif
    int failed = 0, checked = 0;
    hr_kernels_scalar(&scalar);
    for (size_t i = 0; i < HR_COUNT(names); i++) {
        if (!hr_kernels_select(&tested, names[i], &test_error))
            continue;
        print_message("%s\n", tested.name);
        failed += _cmocka_run_group_tests(tested.name, tests, count, NULL, checker_teardown);
        checked++;
    }
    assert_ok(checked > 0);
    return failed;
}

#endif
