#include "base/random.h"
#include "support/support.h"

#include <math.h>

// Stored runs repeat only while the sequence stays the same.
static void is_splitmix64(void **state) {
    (void)state;
    hr_random random = {0};
    assert_int_equal(hr_random_next(&random), 0xe220a8397b1dcdaf);
    assert_int_equal(hr_random_next(&random), 0x6e789e6aa1b965f4);
    assert_int_equal(hr_random_next(&random), 0x06c45d188009454f);
}

static void small_keys_never_collide(void **state) {
    (void)state;
    uint64_t seeds[32 * 32];
    for (uint64_t i = 0; i < HR_COUNT(seeds); i++) {
        seeds[i] = hr_random_key(i / 32, i % 32);
        for (uint64_t j = 0; j < i; j++)
            require(seeds[i] != seeds[j]);
    }
}

static void draws_are_even_and_in_range(void **state) {
    (void)state;
    enum { DRAWS = 70000 };
    hr_random random = {5};
    int whole[7] = {0}, real[7] = {0};
    for (int i = 0; i < DRAWS; i++) {
        int64_t n = hr_random_between(&random, -3, 3);
        double u = hr_random_uniform(&random);
        require(n >= -3 && n <= 3 && u >= 0 && u < 1);
        whole[n + 3]++;
        real[(int)(u * 7)]++;
    }
    double five_sigma = 5 * sqrt(DRAWS * 6.0 / 49);
    for (int i = 0; i < 7; i++) {
        assert_near(whole[i], DRAWS / 7.0, five_sigma);
        assert_near(real[i], DRAWS / 7.0, five_sigma);
    }
}

static void takes_the_narrowest_and_widest_ranges(void **state) {
    (void)state;
    hr_random random = {9};
    int negative = 0;
    for (int i = 0; i < 400; i++) {
        require(hr_random_between(&random, INT64_MAX, INT64_MAX) == INT64_MAX);
        negative += hr_random_between(&random, INT64_MIN, INT64_MAX) < 0;
    }
    assert_in_range(negative, 150, 250);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(is_splitmix64),
        cmocka_unit_test(small_keys_never_collide),
        cmocka_unit_test(draws_are_even_and_in_range),
        cmocka_unit_test(takes_the_narrowest_and_widest_ranges),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
