// The simulation against what queueing theory gives exactly, and the pace and the advice within it.
#include "base/random.h"
#include "env/delay.h"
#include "run/forecast.h"
#include "support/support.h"

#include <math.h>

enum { GROUPS = 400, GROUP_SIZE = 2, BATCH = 2, NO_LIMIT = 100000 };

typedef struct {
    double delay_s, tail, work_s, signal;
} workload;

static const double one_second[] = {1};

// Each episode is one turn of work and one wait, and a step of the learner takes a second.
static hr_flow_model make_model(workload load) {
    static hr_flow_turn turns[GROUPS * GROUP_SIZE][2];
    static hr_flow_episode episodes[GROUPS * GROUP_SIZE];
    static hr_flow_group groups[GROUPS];
    for (size_t i = 0; i < HR_COUNT(episodes); i++) {
        hr_env_delay delay = {.median_s = load.delay_s, .sigma = load.tail};
        turns[i][0] = (hr_flow_turn){.steps = 10, .work_s = load.work_s / GROUP_SIZE};
        turns[i][1] = (hr_flow_turn){.wait_s = hr_env_delay_draw(&delay, i)};
        episodes[i] = (hr_flow_episode){turns[i], 2};
    }
    for (size_t i = 0; i < GROUPS; i++)
        groups[i] = (hr_flow_group){episodes + i * GROUP_SIZE, GROUP_SIZE,
                                    (double)i < load.signal * GROUPS, false};
    return (hr_flow_model){.groups = groups,
                           .group_count = GROUPS,
                           .step_times = one_second,
                           .step_count = 1,
                           .overlap_speed = 1,
                           .most_generating = 16};
}

static hr_flow_plan make_plan(int64_t max_staleness, int64_t steps) {
    return (hr_flow_plan){.batch = BATCH,
                          .max_staleness = max_staleness,
                          .actors = 1,
                          .concurrency = NO_LIMIT,
                          .steps = steps};
}

static hr_flow_result simulate(hr_flow_model model, hr_flow_plan plan) {
    hr_flow_result result;
    assert_ok(hr_flow_simulate(&model, &plan, 300, &result, &test_error));
    return result;
}

static hr_forecast forecast(hr_flow_model model, hr_flow_plan plan) {
    hr_forecast made;
    assert_ok(hr_forecast_make(&made, &model, &plan, 0, &test_error));
    return made;
}

static void a_synchronous_run_takes_the_sum_of_its_parts(void **state) {
    (void)state;
    hr_flow_model model = make_model((workload){.delay_s = 5, .work_s = 0.5, .signal = 1});
    model.actor_step_s = 0.1;
    model.learner_gap_s = 0.25;
    model.publish_s = 0.75;
    double playing = BATCH * 0.5 + 10 * 0.1 + 5, cycle = playing + 1 + 0.25 + 0.75;
    // Simulated in whole, and carried on beyond the horizon.
    for (int64_t steps = 10; steps <= 10000; steps *= 1000) {
        hr_flow_result result = simulate(model, make_plan(0, steps));
        double n = (double)steps;
        assert_near(result.seconds, n * cycle - 0.75, 1e-3);
        assert_near(result.utilization, n / ((n - 1) * cycle + 1), 1e-6);
        assert_true(result.stale_share == 0 && result.staleness == 0);
    }
    hr_flow_plan timed = make_plan(0, 0);
    timed.seconds = 9000;
    assert_near(simulate(model, timed).steps, 9000 / cycle, 1);
}

static void the_slowest_part_sets_the_pace(void **state) {
    (void)state;
    hr_flow_plan plan = make_plan(20, 100000);
    hr_flow_model model = make_model((workload){.work_s = 1, .signal = 0.5});
    assert_near(simulate(model, plan).utilization, 0.25, 0.01);
    plan.actors = 3;
    assert_near(simulate(model, plan).utilization, 0.75, 0.03);

    // In one pool a step takes twice as long beside the actor, and the two share all the time.
    plan.actors = 1;
    model.overlap_speed = 0.5;
    assert_near(simulate(model, plan).utilization, 2.0 / (4 + 1), 0.02);

    model = make_model((workload){.signal = 1});
    model.request_s = 0.5;
    assert_near(simulate(model, plan).utilization, 1 / (BATCH * GROUP_SIZE * 2 * 0.5), 0.02);
}

static void the_pace_feeds_the_learner_and_no_more(void **state) {
    (void)state;
    hr_random random = {1};
    for (int trial = 0; trial < 4; trial++) {
        workload load = {.delay_s = 2 + 10 * hr_random_uniform(&random),
                         .tail = hr_random_uniform(&random),
                         .work_s = 0.1,
                         .signal = 0.3 + 0.7 * hr_random_uniform(&random)};
        hr_flow_model model = make_model(load);
        double latency = 0;
        for (const hr_flow_group *group = model.groups; group < model.groups + GROUPS; group++)
            latency +=
                fmax(group->episodes[0].turns[1].wait_s, group->episodes[1].turns[1].wait_s) /
                GROUPS;
        hr_flow_result result = simulate(model, make_plan(NO_LIMIT, 100000));
        assert_true(result.utilization > 0.99);
        assert_true(result.staleness < latency + 2.5 * sqrt(latency / load.signal) + 2);
    }
    hr_flow_model quick = make_model((workload){.work_s = 0.01, .signal = 1});
    assert_true(simulate(quick, make_plan(NO_LIMIT, 100)).staleness < 2);
}

static void a_short_run_is_fed_from_its_first_step(void **state) {
    (void)state;
    hr_flow_model model = make_model((workload){.delay_s = 8, .tail = 0.3, .signal = 1});
    assert_true(simulate(model, make_plan(16, 30)).utilization > 0.98);
}

static void groups_without_signal_need_no_staleness(void **state) {
    (void)state;
    hr_flow_model model = make_model((workload){.delay_s = 10, .signal = 0.25});
    hr_flow_result result = simulate(model, make_plan(20, 1000));
    assert_true(result.utilization > 0.97 && result.stale_share < 0.01);
}

static void the_advice_is_enough_and_little_more(void **state) {
    (void)state;
    hr_flow_model model =
        make_model((workload){.delay_s = 4, .tail = 1, .work_s = 0.1, .signal = 0.8});
    hr_forecast made = forecast(model, make_plan(2, 100));
    assert_true(made.bottleneck == HR_PART_ENVIRONMENT && made.limit == HR_LIMIT_STALENESS);
    assert_true(made.synchronous.result.utilization < 0.1 && made.scaled.plan.actors == 1);
    hr_flow_plan advised = made.advised.plan;
    hr_flow_result result = simulate(model, advised);
    assert_true(result.utilization > 0.98 && result.stale_share < 0.015);
    assert_int_equal(forecast(model, advised).bottleneck, HR_PART_LEARNER);

    hr_flow_plan less = advised;
    less.max_staleness /= 2;
    assert_true(simulate(model, less).stale_share > 0.05);
    less = advised;
    less.concurrency /= 4;
    assert_int_equal(forecast(model, less).limit, HR_LIMIT_CONCURRENCY);
}

static void a_part_that_cannot_keep_up_is_named(void **state) {
    (void)state;
    hr_flow_plan plan = make_plan(8, 40);
    hr_forecast made = forecast(make_model((workload){.work_s = 1.25, .signal = 1}), plan);
    assert_true(made.bottleneck == HR_PART_ACTOR && made.limit == HR_LIMIT_RATE);
    assert_true(made.scaled.plan.actors == 3 && made.scaled.result.utilization > 0.98);

    hr_flow_model model = make_model((workload){.work_s = 0.01, .signal = 1});
    model.learner_gap_s = 0.5;
    assert_int_equal(forecast(model, plan).bottleneck, HR_PART_STORE);
    model.learner_gap_s = 0;
    model.request_s = 0.5;
    made = forecast(model, plan);
    assert_true(made.bottleneck == HR_PART_ENVIRONMENT && made.limit == HR_LIMIT_RATE);
    assert_true(made.advised.plan.max_staleness <= 2);
}

// On a shared pool the learner's time counts double while the actor computes, so its utilisation
// says little of the pace.
static void the_advice_is_no_slower_than_the_config(void **state) {
    (void)state;
    hr_flow_model model = make_model((workload){.work_s = 0.01, .signal = 1});
    model.overlap_speed = 0.5;
    model.request_s = 2;
    model.actor_group_s = 1;
    model.learner_gap_s = 8;
    hr_forecast made = forecast(model, make_plan(8, 40));
    assert_true(made.synchronous.result.seconds > 1.05 * made.configured.result.seconds);
    assert_true(made.advised.result.seconds < 1.03 * made.configured.result.seconds);
    assert_true(made.advised.plan.max_staleness < 8);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_synchronous_run_takes_the_sum_of_its_parts),
        cmocka_unit_test(the_slowest_part_sets_the_pace),
        cmocka_unit_test(the_pace_feeds_the_learner_and_no_more),
        cmocka_unit_test(a_short_run_is_fed_from_its_first_step),
        cmocka_unit_test(groups_without_signal_need_no_staleness),
        cmocka_unit_test(the_advice_is_enough_and_little_more),
        cmocka_unit_test(a_part_that_cannot_keep_up_is_named),
        cmocka_unit_test(the_advice_is_no_slower_than_the_config),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
