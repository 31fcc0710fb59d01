// The rules of env.h, on a built-in environment. Nothing here depends on what it asks.
#include "env/env.h"
#include "support/support.h"

static int open_calculator(void **state) {
    hr_env *env;
    assert_ok(hr_env_open(&env, &(hr_env_config){.name = "calculator"}, &test_error));
    *state = env;
    return 0;
}

static int close_calculator(void **state) {
    hr_env_close(*state);
    return 0;
}

static bool reset(hr_env *env, int64_t id, uint64_t seed) {
    return hr_env_reset(env, &(hr_env_start){.id = id, .seed = seed, .split = HR_SPLIT_TRAIN},
                        &test_error);
}

static bool last_step(hr_env *env, int64_t id) {
    json_t *message = json_pack("{s:s,s:s}", "role", "assistant", "content", "Hello.");
    bool ok = hr_env_step(
        env, id, &(hr_env_turn){.message = message, .finish_reason = "length", .last = true},
        &test_error);
    json_decref(message);
    return ok;
}

static hr_env_reply poll_now(hr_env *env) {
    hr_env_reply reply;
    assert_ok(hr_env_poll(env, 0, &reply, &test_error));
    return reply;
}

static void bad_configs_are_refused(void **state) {
    (void)state;
    const char *const command[] = {"cat", NULL};
    json_t *options = json_pack("{s:i}", "no_such_option", 1);
    const struct {
        hr_env_config config;
        const char *words;
    } cases[] = {
        {{.timeout = 1}, "exactly one of env.name"},
        {{.name = "calculator", .command = command}, "exactly one of env.name"},
        {{.name = "calc"}, "'calc' (built in: calculator"},
        {{.name = "calculator", .options = options}, ""},
        {{.command = command}, "env.timeout"},
        {{.command = command, .timeout = 1, .options = options}, "as arguments"},
        {{.command = command, .timeout = 1, .folder = TESTS_DIR "/nowhere"}, "nowhere"},
    };
    for (size_t i = 0; i < HR_COUNT(cases); i++) {
        hr_env *env;
        assert_fails(hr_env_open(&env, &cases[i].config, &test_error), cases[i].words);
        assert_int_equal(test_error.status, HR_BAD_INPUT);
    }
    json_decref(options);
}

static void answers_come_in_order_less_those_abandoned(void **state) {
    hr_env *env = *state;
    for (int id = 0; id < 100; id++)
        assert_ok(reset(env, id, (uint64_t)id));
    for (int id = 0; id < 100; id += 2)
        hr_env_close_episode(env, id);
    for (int id = 1; id < 100; id += 2) {
        hr_env_reply reply = poll_now(env);
        assert_true(reply.outcome == HR_ENV_REPLY && reply.id == id && !reply.done);
        assert_ok(last_step(env, id));
    }
    for (int id = 1; id < 100; id += 2) {
        hr_env_reply reply = poll_now(env);
        assert_true(reply.outcome == HR_ENV_REPLY && reply.id == id && reply.done);
        hr_env_close_episode(env, id);
        assert_true(json_is_array(reply.messages));
    }
    assert_int_equal(poll_now(env).outcome, HR_ENV_NOTHING);
}

static void the_seed_is_cut_to_31_bits(void **state) {
    hr_env *env = *state;
    assert_ok(reset(env, 1, 5) && reset(env, 2, 5 + (UINT64_C(1) << 31)));
    json_t *first = json_incref(poll_now(env).messages);
    assert_true(json_equal(first, poll_now(env).messages));
    json_decref(first);
}

static void broken_rules_are_errors(void **state) {
    hr_env *env = *state;
    assert_fails(reset(env, -1, 0), "outside");
    assert_fails(reset(env, INT64_C(1) << 53, 0), "outside");
    assert_fails(last_step(env, 1), "not open");
    assert_ok(reset(env, 1, 0));
    assert_fails(reset(env, 1, 0), "twice");
    assert_fails(last_step(env, 1), "already has a request");
}

#define env_test(test) cmocka_unit_test_setup_teardown(test, open_calculator, close_calculator)

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_configs_are_refused),
        env_test(answers_come_in_order_less_those_abandoned),
        env_test(the_seed_is_cut_to_31_bits),
        env_test(broken_rules_are_errors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
