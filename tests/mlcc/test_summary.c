#include "mlcc/summary.h"
#include "support/support.h"

#include <math.h>

enum { JOBS = 2, COUNT = 20 };

// Every iteration would take a second alone. Those of the second job from `first` to `last` take
// two.
static hr_summary with_slow(int first, int last) {
    hr_iteration iterations[JOBS * COUNT];
    for (int i = 0; i < JOBS * COUNT; i++)
        iterations[i] =
            (hr_iteration){.end = 1 + (i - COUNT >= first - 1 && i - COUNT < last), .alone = 1};
    hr_summary summary;
    hr_error err;
    require(hr_summarize(&summary, iterations, JOBS, COUNT, &err));
    return summary;
}

static void figures_are_of_the_second_half_and_a_relapse_counts(void **state) {
    (void)state;
    hr_summary early = with_slow(1, 10), relapse = with_slow(14, 14);
    assert_true(early.mean_s == 1 && early.p99_s == 1 && early.slowdown == 1);
    assert_int_equal(early.settled_at, 11);
    assert_true(fabs(relapse.slowdown - 1.05) < 1e-9 && relapse.p99_s == 2);
    assert_int_equal(relapse.settled_at, 15);
    assert_int_equal(with_slow(16, 16).settled_at, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(figures_are_of_the_second_half_and_a_relapse_counts)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
