#include "base/random.h"
#include "env/health.h"
#include "support/support.h"

#include <stdlib.h>

enum { TURNS = 20 };

typedef struct {
    size_t width;   // episodes in flight
    double failing; // the share that fail, each at its first turn; the rest take TURNS
    bool by_timeout, proven;
} scenario;

// Answers episodes in random order. Gives how many ended before the verdict, or 0 if none came.
static int play(scenario plan, int limit, uint64_t seed) {
    hr_random random = {seed};
    hr_env_health health = {.proven = plan.proven};
    hr_env_episodes episodes = {0};
    int ended = 0;
    bool given_up = false;
    for (int64_t next_id = 0; ended < limit && !given_up;) {
        while (episodes.count < plan.width)
            require(hr_env_episodes_add(&episodes, next_id++));
        require(episodes.items);
        hr_env_episode *episode = &episodes.items[hr_random_next(&random) % plan.width];
        if (episode->request_number++ == 0 && hr_random_uniform(&random) < plan.failing) {
            episode->reply.outcome = HR_ENV_FAILED;
            episode->timed_out = plan.by_timeout;
        } else if (episode->request_number == TURNS) {
            episode->reply = (hr_env_reply){.outcome = HR_ENV_REPLY, .done = true};
        } else {
            continue;
        }
        given_up = hr_env_health_record(&health, &episodes, episode) == HR_ENV_GIVE_UP;
        hr_env_episodes_remove(&episodes, episode);
        ended++;
    }
    free(episodes.items);
    return given_up ? ended : 0;
}

static void the_documented_limits_hold(void **state) {
    (void)state;
    assert_int_equal(play((scenario){1, 1, false, false}, 100, 0), 15);
    assert_int_equal(play((scenario){1, 1, false, true}, 100, 0), 60);
    assert_int_equal(play((scenario){1, 1, true, false}, 100, 0), 3);
    assert_int_equal(play((scenario){1, 1, true, true}, 100, 0), 12);
}

static void always_failing_is_found_at_any_width(void **state) {
    (void)state;
    for (size_t width = 1; width <= 256; width *= 2)
        assert_true(play((scenario){.width = width, .failing = 1}, 100000, width) > 0);
}

static void quick_failures_do_not_outweigh_slow_successes(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 5; seed++) {
        assert_int_equal(play((scenario){.width = 1, .failing = 0.5}, 3000, seed), 0);
        assert_int_equal(play((scenario){.width = 32, .failing = 0.9}, 3000, seed), 0);
        assert_int_equal(play((scenario){.width = 200, .failing = 0.99}, 20000, seed), 0);
    }
}

static void abandoned_episodes_are_no_evidence(void **state) {
    (void)state;
    hr_env_health health = {0};
    hr_env_episodes episodes = {0};
    for (int id = 0; id < 100; id++) {
        hr_env_episode *episode = hr_env_episodes_add(&episodes, id);
        require(episode);
        assert_int_equal(hr_env_health_record(&health, &episodes, episode), HR_ENV_CARRY_ON);
        hr_env_episodes_remove(&episodes, episode);
    }
    free(episodes.items);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_documented_limits_hold),
        cmocka_unit_test(always_failing_is_found_at_any_width),
        cmocka_unit_test(quick_failures_do_not_outweigh_slow_successes),
        cmocka_unit_test(abandoned_episodes_are_no_evidence),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
