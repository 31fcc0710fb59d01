#include "base/random.h"
#include "mlcc/rhythm.h"
#include "support/support.h"

#include <math.h>

static const uint64_t ms = 1000000, megabyte = 1000000;

typedef struct {
    hr_rhythm rhythm;
    uint64_t now;
} job;

// At a gigabit a second.
static void burst(job *self, uint64_t gap_ms, uint64_t bytes) {
    self->now += gap_ms * ms;
    hr_rhythm_note_gap(&self->rhythm, gap_ms * ms, self->now);
    self->rhythm.sent += bytes;
    self->now += 8 * bytes;
}

static bool is_scaled(const job *self) {
    return hr_rhythm_progress(&self->rhythm) != HR_NOT_PERIODIC;
}

static void scaling_favours_progress_and_no_loss_grows_a_window(void **state) {
    (void)state;
    for (uint32_t r = 0; r <= HR_MLCC_ONE; r++) {
        assert_in_range(hr_mlcc_kept(r), 1, HR_MLCC_ONE - 1);
        assert_true(hr_mlcc_increase(r) > 0);
        assert_true(r < 2 || hr_mlcc_increase(r) > hr_mlcc_increase(r - 2));
        assert_true(r < 2 || hr_mlcc_kept(r) > hr_mlcc_kept(r - 2));
    }
}

static void the_third_iteration_is_scaled(void **state) {
    (void)state;
    job one = {0};
    for (int i = 0; i < 2; i++) {
        burst(&one, 150, 8 * megabyte);
        assert_false(is_scaled(&one));
    }
    burst(&one, 150, 2 * megabyte);
    assert_int_equal(hr_rhythm_progress(&one.rhythm), HR_MLCC_ONE / 4);
    assert_int_equal(one.rhythm.period_ns, 214 * ms);
}

// A slow start, buckets of unequal sizes with pauses between them, jitter, and stragglers.
static void jobs_of_many_shapes_are_learned(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 500; seed++) {
        hr_random draw = {seed};
        uint64_t buckets = hr_random_between(&draw, 1, 20), inner = hr_random_between(&draw, 0, 8);
        uint64_t gap = hr_random_between(&draw, 80, 2000), step = seed % 2 * 50000, size = 0;
        job one = {0};
        burst(&one, 1, 30 * megabyte);
        for (int i = 0; i < 40; i++) {
            uint64_t pause = i == 0 ? 20000 : gap + hr_random_between(&draw, 0, (int64_t)gap / 10);
            pause *= i > 8 && hr_random_uniform(&draw) < 0.2 ? 3 : 1;
            size = 0;
            for (uint64_t k = 0; k < buckets; size += megabyte + k++ * step)
                burst(&one, k ? inner : pause, megabyte + k * step);
            if (i >= 6 && (!is_scaled(&one) || one.rhythm.bytes != size))
                fail_msg("seed %d has not learned iteration %d", (int)seed, i);
        }
    }
}

static void one_odd_iteration_is_forgiven_and_a_change_is_followed(void **state) {
    (void)state;
    job one = {0};
    for (int i = 0; i < 20; i++) {
        burst(&one, i == 10 ? 5000 : 150, (i == 10 ? 12 : 8) * megabyte);
        assert_true(i < 2 || (is_scaled(&one) && one.rhythm.bytes == 8 * megabyte));
    }
    for (int i = 0; i < 160; i++)
        burst(&one, 10, megabyte);
    assert_true(is_scaled(&one));
    assert_int_equal(one.rhythm.bytes, megabyte);
}

static void an_iteration_may_have_several_long_pauses(void **state) {
    (void)state;
    static const uint64_t patterns[][6] = {
        {50, 500, 50, 8}, {100, 500, 60, 250}, {90, 500, 60, 500, 60, 100}};
    for (size_t i = 0; i < 2 * HR_COUNT(patterns); i++) {
        const uint64_t *pattern = patterns[i / 2];
        uint64_t size = 1000 * (pattern[1] + pattern[3] + pattern[5]);
        job one = {.rhythm.given_bytes = i % 2 * size};
        for (int turn = 0; turn < 20; turn++) {
            for (int k = 0; k < 6 && pattern[k]; k += 2)
                burst(&one, pattern[k], 1000 * pattern[k + 1]);
            if (turn >= 7 && !(is_scaled(&one) && one.rhythm.bytes == size))
                fail_msg("case %zu has not learned iteration %d", i, turn);
        }
    }
}

static void other_traffic_is_left_to_the_base(void **state) {
    (void)state;
    job bulk = {0}, ragged = {0};
    for (int i = 0; i < 5; i++)
        burst(&bulk, 150, 8 * megabyte);
    burst(&bulk, 150, 17 * megabyte);
    assert_false(is_scaled(&bulk));
    hr_random draw = {1};
    int scaled = 0;
    for (int i = 0; i < 5000; i++) {
        burst(&ragged, hr_random_between(&draw, 2, 500),
              hr_random_between(&draw, 1, 20 * (int64_t)megabyte));
        scaled += is_scaled(&ragged);
    }
    assert_in_range(scaled, 0, 100);
    job poisson = {0};
    scaled = 0;
    for (int i = 0; i < 5000; i++) {
        burst(&poisson, (uint64_t)(-80 * log(1 - hr_random_uniform(&draw))), megabyte / 5);
        scaled += is_scaled(&poisson);
    }
    assert_in_range(scaled, 0, 250);
}

static void what_is_given_holds_from_the_first_byte(void **state) {
    (void)state;
    job one = {.rhythm = {.given_bytes = 8 * megabyte, .given_gap_ns = 200 * ms}};
    for (uint32_t i = 0; i < 12; i++) {
        burst(&one, i % 4 ? 190 : 200, 2 * megabyte);
        assert_int_equal(hr_rhythm_progress(&one.rhythm), (i % 4 + 1) * HR_MLCC_ONE / 4);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scaling_favours_progress_and_no_loss_grows_a_window),
        cmocka_unit_test(the_third_iteration_is_scaled),
        cmocka_unit_test(jobs_of_many_shapes_are_learned),
        cmocka_unit_test(one_odd_iteration_is_forgiven_and_a_change_is_followed),
        cmocka_unit_test(an_iteration_may_have_several_long_pauses),
        cmocka_unit_test(other_traffic_is_left_to_the_base),
        cmocka_unit_test(what_is_given_holds_from_the_first_byte),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
