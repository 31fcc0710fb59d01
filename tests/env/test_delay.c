#include "env/delay.h"
#include "support/support.h"

#include <math.h>
#include <string.h>

static hr_env *open_calculator(const char *options, double timeout) {
    json_t *parsed = json_loads(options, 0, NULL);
    hr_env *env;
    hr_env_open(&env, &(hr_env_config){.name = "calculator", .options = parsed, .timeout = timeout},
                &test_error);
    json_decref(parsed);
    return env;
}

static hr_env_reply poll_for(hr_env *env, double seconds) {
    hr_env_reply reply;
    assert_ok(hr_env_poll(env, seconds, &reply, &test_error));
    return reply;
}

static void take_turn(hr_env *env, int64_t id, hr_split split, bool calls_tool) {
    assert_ok(hr_env_reset(env, &(hr_env_start){.id = id, .seed = 1, .split = split}, &test_error));
    assert_int_equal(poll_for(env, 0).id, id);
    json_t *message = json_pack("{s:s,s:s,s:o*}", "role", "assistant", "content", "7", "tool_calls",
                                calls_tool ? json_pack("[{}]") : NULL);
    assert_ok(hr_env_step(env, id, &(hr_env_turn){.message = message, .finish_reason = "stop"},
                          &test_error));
    json_decref(message);
}

static void only_a_training_tool_is_slow_and_it_holds_up_nothing(void **state) {
    (void)state;
    hr_env *env = open_calculator("{\"delay\": 3600, \"corrupt_tool\": true}", 1e6);
    take_turn(env, 1, HR_SPLIT_TRAIN, true);
    assert_int_equal(poll_for(env, 0.01).outcome, HR_ENV_NOTHING);
    take_turn(env, 2, HR_SPLIT_TRAIN, false);
    assert_true(poll_for(env, 0).done);
    take_turn(env, 3, HR_SPLIT_EVAL, true);
    assert_int_equal(json_array_size(poll_for(env, 0).messages), 1);
    hr_env_close(env);

    env = open_calculator("{\"delay\": 3600, \"delay_eval\": true}", 1e6);
    take_turn(env, 1, HR_SPLIT_EVAL, true);
    assert_int_equal(poll_for(env, 0.01).outcome, HR_ENV_NOTHING);
    hr_env_close(env);
}

static void a_reply_arrives_unless_the_timeout_comes_first(void **state) {
    (void)state;
    hr_env *env = open_calculator("{\"delay\": 0.01}", 1);
    take_turn(env, 1, HR_SPLIT_TRAIN, true);
    assert_int_equal(json_array_size(poll_for(env, 30).messages), 1);
    hr_env_close(env);

    env = open_calculator("{\"delay\": 3600}", 0.01);
    take_turn(env, 1, HR_SPLIT_TRAIN, true);
    hr_env_reply reply = poll_for(env, 30);
    assert_true(reply.outcome == HR_ENV_FAILED && strstr(reply.reason, "env.timeout"));
    hr_env_close(env);
}

static void delays_are_log_normal(void **state) {
    (void)state;
    enum { DRAWS = 20000 };
    hr_env_delay delay = {.median_s = 3, .sigma = 1.5};
    double sum = 0, squares = 0;
    for (uint64_t key = 0; key < DRAWS; key++) {
        double logarithm = log(hr_env_delay_draw(&delay, key) / 3);
        sum += logarithm;
        squares += logarithm * logarithm;
    }
    assert_true(fabs(sum / DRAWS) < 0.04 && fabs(sqrt(squares / DRAWS) - 1.5) < 0.04);
}

static void bad_options_are_refused(void **state) {
    (void)state;
    const char *const cases[][2] = {
        {"{\"delay\": \"3s\"}", "env.options.delay is \"3s\""},
        {"{\"delay\": -1}", "env.options.delay is -1"},
        {"{\"delay_tail\": 50}", "env.options.delay_tail is 50"},
        {"{\"delay_eval\": 1}", "true or false"},
        {"{\"dealy\": 1}", "delay, delay_tail"},
    };
    for (size_t i = 0; i < HR_COUNT(cases); i++)
        assert_fails(open_calculator(cases[i][0], 1) != NULL, cases[i][1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_training_tool_is_slow_and_it_holds_up_nothing),
        cmocka_unit_test(a_reply_arrives_unless_the_timeout_comes_first),
        cmocka_unit_test(delays_are_log_normal),
        cmocka_unit_test(bad_options_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
