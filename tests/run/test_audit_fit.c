#include "env/delay.h"
#include "run/audit_fit.h"
#include "support/support.h"

#include <stdlib.h>

enum { REQUESTS = 64 };

// All requests are sent at once, and served in order by the first worker that is free.
static bool finds_queue(int workers, double tail, uint64_t seed, double elsewhere_s) {
    double free_at[REQUESTS] = {0}, unqueued_s;
    hr_latency_sums sums = {0};
    for (uint64_t i = 0; i < REQUESTS; i++) {
        hr_quantile(free_at, (size_t)workers, 0);
        free_at[0] += hr_env_delay_draw(&(hr_env_delay){1, tail, false}, seed * REQUESTS + i);
        hr_latency_sums_add(&sums, (double)i, free_at[0]);
    }
    hr_latency_sums all = sums;
    all.latency += REQUESTS * elsewhere_s;
    return hr_fit_queue(&sums, &all, &unqueued_s);
}

static void a_queue_is_told_from_a_long_tail(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 100; seed++) {
        double tail = (double)(seed % 4) / 4;
        assert_true(finds_queue(1, tail, seed, 0) && finds_queue(4, tail, seed, 0));
        assert_false(finds_queue(REQUESTS, 2 * tail, seed, 0));
        assert_false(finds_queue(1, tail, seed, 1000));
    }
}

static void the_cost_of_a_step_is_split_from_that_of_its_episodes(void **state) {
    (void)state;
    enum { EPISODES = 20 };
    hr_probe probe = {0};
    for (int64_t id = 0; id < EPISODES; id++) {
        hr_probe_reset(&probe, &(hr_env_start){0});
        hr_probe_reply(&probe, id);
    }
    // One episode ends in each step, and the first step also reads the prompts.
    for (int64_t id = 0; id < EPISODES; id++) {
        hr_probe_step(&probe, id, NULL, "stop", true);
        hr_probe_end_step(&probe, 5 + 2 * (double)(EPISODES - id) + (id ? 0 : 30 * EPISODES));
    }
    hr_actor_costs costs;
    require(hr_fit_actor_costs(&probe, &costs));
    assert_near(costs.step_s, 5, 1e-9);
    for (size_t id = 0; id < EPISODES; id++)
        assert_near(costs.work_before[probe.episodes[id].turns->end_step],
                    30 + 2 * (double)(id + 1), 1e-9);
    free(costs.work_before);
    hr_probe_free(&probe);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_queue_is_told_from_a_long_tail),
        cmocka_unit_test(the_cost_of_a_step_is_split_from_that_of_its_episodes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
