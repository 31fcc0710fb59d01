#include "env/reply.h"
#include "support/support.h"

#include <string.h>

static json_t *parse(const char *text) {
    json_t *value;
    assert_ok(hr_json_parse(text, strlen(text), &value, &test_error));
    return value;
}

static void reset_gives_tools_only_if_there_are_some(void **state) {
    (void)state;
    const char *tools[] = {"null", "[]", "[{}]"};
    for (size_t i = 0; i < HR_COUNT(tools); i++) {
        json_t *object = parse("{\"messages\":[{\"role\":\"user\"}],\"reward\":3,\"done\":true}");
        json_object_set_new(object, "tools", parse(tools[i]));
        hr_env_reply reply;
        assert_ok(hr_env_read_reset_reply(object, &reply, &test_error));
        assert_int_equal(reply.tools != NULL, i == 2);
        assert_true(reply.reward == 0 && !reply.done);
        json_decref(object);
    }
}

static void step_fills_in_what_is_left_out(void **state) {
    (void)state;
    const struct {
        const char *text;
        double reward;
        bool done;
        hr_success success;
    } cases[] = {
        {"{\"messages\":[]}", 0, false, HR_SUCCESS_UNKNOWN},
        {"{\"reward\":-0.5,\"messages\":null,\"success\":null}", -0.5, false, HR_SUCCESS_UNKNOWN},
        {"{\"reward\":true,\"done\":1,\"success\":true}", 1, true, HR_SUCCESS_YES},
        {"{\"reward\":false,\"done\":true,\"success\":0}", 0, true, HR_SUCCESS_NO},
    };
    for (size_t i = 0; i < HR_COUNT(cases); i++) {
        json_t *object = parse(cases[i].text);
        hr_env_reply reply;
        assert_ok(hr_env_read_step_reply(object, &reply, &test_error));
        assert_true(json_is_array(reply.messages));
        assert_near(reply.reward, cases[i].reward, 0);
        assert_int_equal(reply.done, cases[i].done);
        assert_int_equal(reply.success, cases[i].success);
        json_decref(object);
    }
}

static void bad_replies_are_explained(void **state) {
    (void)state;
    const struct {
        bool step;
        const char *text, *words;
    } cases[] = {
        {false, "{}", "\"messages\" must be a list, but is missing"},
        {false, "{\"messages\":[]}", "empty"},
        {false, "{\"messages\":[\"hi\"]}", "\"role\", but is \"hi\""},
        {false, "{\"messages\":[{\"role\":\"user\"}],\"tools\":{}}", "\"tools\" must be a list"},
        {false, "{\"messages\":[{\"role\":\"user\"}],\"tools\":[1]}", "a tool must be"},
        {true, "{\"score\":1}", "but is {\"score\":1}"},
        {true, "{\"messages\":[{\"role\":1}]}", "\"role\""},
        {true, "{\"reward\":NaN}", "finite"},
        {true, "{\"reward\":1e999}", "finite"},
        {true, "{\"reward\":\"1\"}", "must be a number, but is \"1\""},
        {true, "{\"done\":\"false\"}", "\"done\" must be true or false"},
        {true, "{\"done\":true,\"success\":0.5}", "\"success\" must be true or false"},
    };
    for (size_t i = 0; i < HR_COUNT(cases); i++) {
        json_t *object = parse(cases[i].text);
        hr_env_reply reply;
        assert_fails(cases[i].step ? hr_env_read_step_reply(object, &reply, &test_error)
                                   : hr_env_read_reset_reply(object, &reply, &test_error),
                     cases[i].words);
        json_decref(object);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reset_gives_tools_only_if_there_are_some),
        cmocka_unit_test(step_fills_in_what_is_left_out),
        cmocka_unit_test(bad_replies_are_explained),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
