// The built-in calculator: its problems, its rewards and its tool.
#include "base/random.h"
#include "env/builtin.h"
#include "env/calculator_problems.h"
#include "env/expression.h"
#include "support/support.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static hr_problem problem_of(uint32_t seed, hr_split split) {
    hr_buf text = {0};
    hr_problem problem = hr_problem_make(seed, split, &text);
    hr_buf_free(&text);
    return problem;
}

static void problems_have_all_operations_and_right_answers(void **state) {
    (void)state;
    static const char symbols[] = "+-*/";
    for (hr_split split = HR_SPLIT_TRAIN; split <= HR_SPLIT_EVAL; split++) {
        int counts[4] = {0};
        for (uint32_t seed = 0; seed < 1000; seed++) {
            hr_buf text = {0};
            hr_problem problem = hr_problem_make(seed, split, &text);
            const char *symbol = strchr(symbols, problem.operation);
            require(symbol && *symbol);
            counts[symbol - symbols]++;
            double a = (double)problem.left, b = (double)problem.right;
            const double truths[] = {a + b, a - b, a * b, a / b};
            require(truths[symbol - symbols] == (double)problem.answer && problem.answer > 100);
            require(strstr(text.data, hr_path_format("%.0f", a).text) && !strchr(text.data, '%'));
            require(strstr(text.data, hr_path_format("%.0f", b).text));
            hr_buf_free(&text);
        }
        for (size_t i = 0; i < HR_COUNT(counts); i++)
            assert_in_range(counts[i], 200, 300);
    }
}

// The question without its numbers. Names and things stay, so it takes many to meet them all.
static json_t *wordings(hr_split split) {
    json_t *set = json_object();
    for (uint32_t seed = 0; seed < 30000; seed++) {
        hr_buf text = {0};
        hr_problem_make(seed, split, &text);
        size_t kept = 0;
        for (size_t i = 0; i < text.size; i++)
            if (!isdigit((unsigned char)text.data[i]))
                text.data[kept++] = text.data[i];
        hr_buf_truncate(&text, kept);
        json_object_set_new(set, text.data, json_true());
        hr_buf_free(&text);
    }
    return set;
}

static void the_splits_share_no_wording(void **state) {
    (void)state;
    json_t *train = wordings(HR_SPLIT_TRAIN), *eval = wordings(HR_SPLIT_EVAL), *value;
    require(json_object_size(train) >= 20 && json_object_size(eval) >= 20);
    const char *wording;
    json_object_foreach(eval, wording, value) {
        if (json_object_get(train, wording))
            fail_at(__FILE__, __LINE__, "both have: %s", wording);
    }
    json_decref(train);
    json_decref(eval);
}

typedef struct {
    void *shared, *episode;
    hr_problem problem;
    hr_path right_call; // its `function`, as JSON
} game;

static game begin(uint32_t seed, bool corrupt) {
    game self = {.problem = problem_of(seed, HR_SPLIT_EVAL)};
    self.right_call = hr_path_format(
        "{\"name\":\"calculator\",\"arguments\":{\"expression\":\"%" PRId64 " %c %" PRId64 "\"}}",
        self.problem.left, self.problem.operation, self.problem.right);
    json_t *options = json_pack("{s:b}", "corrupt_tool", corrupt);
    assert_ok(hr_calculator_env.open(&self.shared, options, ".", &test_error));
    json_decref(options);
    json_decref(hr_calculator_env.reset(self.shared, &self.episode,
                                        &(hr_env_start){.seed = seed, .split = HR_SPLIT_EVAL}));
    return self;
}

static json_t *send_call(const game *self, const char *function, const char *content, bool last) {
    json_t *turn = json_pack("{s:s,s:s,s:[{s:o}]}", "role", "assistant", "content", content,
                             "tool_calls", "function", json_loads(function, JSON_DECODE_ANY, NULL));
    require(turn);
    json_t *reply = hr_calculator_env.step(
        self->episode, &(hr_env_turn){.message = turn, .finish_reason = "tool_calls", .last = last},
        NULL);
    json_decref(turn);
    return reply;
}

// The tool's result.
static hr_path call(const game *self, const char *function) {
    json_t *reply = send_call(self, function, "", false);
    const json_t *message = json_array_get(json_object_get(reply, "messages"), 0);
    require(message && !json_is_true(json_object_get(reply, "done")));
    hr_path result = hr_path_format("%s", hr_json_string_at(message, "content"));
    json_decref(reply);
    return result;
}

static double end(const game *self, json_t *reply) {
    double reward = json_number_value(json_object_get(reply, "reward"));
    require(json_is_true(json_object_get(reply, "done")));
    require(json_is_true(json_object_get(reply, "success")) == (reward == 1));
    json_decref(reply);
    hr_calculator_env.free_episode(self->episode);
    hr_calculator_env.close(self->shared);
    return reward;
}

static double answer(const game *self, const char *content, const char *finish_reason) {
    json_t *turn = json_pack("{s:s,s:s}", "role", "assistant", "content", content);
    json_t *reply = hr_calculator_env.step(
        self->episode,
        &(hr_env_turn){.message = turn, .finish_reason = finish_reason, .last = true}, NULL);
    json_decref(turn);
    return end(self, reply);
}

static void reading_the_tool_succeeds_unless_it_is_corrupt(void **state) {
    (void)state;
    for (uint32_t seed = 0; seed < 400; seed++) {
        bool corrupt = seed % 2;
        game self = begin(seed, corrupt);
        hr_path result = call(&self, self.right_call.text);
        hr_path text = hr_path_format(seed % 3 ? "%s" : "There are %s.", result.text);
        assert_int_equal(answer(&self, text.text, "stop") == 1, !corrupt);
    }
}

static void thousands_may_have_commas(void **state) {
    (void)state;
    uint32_t seed = 0;
    while (problem_of(seed, HR_SPLIT_EVAL).operation != '-')
        seed++;
    game self = begin(seed, false);
    call(&self, self.right_call.text);
    int truth = (int)self.problem.answer;
    require(answer(&self, hr_path_format("$%d,%03d.00", truth / 1000, truth % 1000).text, "stop") ==
            1);
}

static void guesses_earn_nothing(void **state) {
    (void)state;
    static const char *const around[][2] = {{"-", ""},     {"1", ""},      {"", "0"},  {"", ".5"},
                                            {"", " or 7"}, {"1, ", ", 2"}, {"", ",3"}, {"0.", ""}};
    for (uint32_t seed = 0; seed < 20 * HR_COUNT(around); seed++) {
        game self = begin(seed, false);
        const char *const *ends = around[seed % HR_COUNT(around)];
        hr_path text = hr_path_format("%s%" PRId64 "%s", ends[0], self.problem.answer, ends[1]);
        require(answer(&self, text.text, "stop") == 0);
    }
    game self = begin(1, false);
    require(answer(&self, "", "stop") == 0);
    self = begin(1, false);
    hr_path truth = hr_path_format("%" PRId64, self.problem.answer);
    require(answer(&self, truth.text, "length") == 0);
    self = begin(1, false);
    require(end(&self, send_call(&self, self.right_call.text, truth.text, true)) < 1);
}

static void a_right_call_alone_earns_a_part(void **state) {
    (void)state;
    game self = begin(2, false);
    call(&self, self.right_call.text);
    double reward = answer(&self, "7", "stop");
    require(reward > 0 && reward < 1);
}

static void malformed_calls_get_an_error_as_their_result(void **state) {
    (void)state;
    static const char *const functions[] = {
        "null",
        "{\"name\":7}",
        "{\"name\":\"abacus\",\"arguments\":{\"expression\":\"1+1\"}}",
        "{\"name\":\"calculator\"}",
        "{\"name\":\"calculator\",\"arguments\":\"1+1\"}",
        "{\"name\":\"calculator\",\"arguments\":{\"expression\":[]}}",
        "{\"name\":\"calculator\",\"arguments\":{\"expression\":\"1/0\"}}",
        "{\"name\":\"calculator\",\"arguments\":{\"expression\":\"%s%n\"}}",
    };
    game self = begin(3, false);
    for (size_t i = 0; i < HR_COUNT(functions); i++)
        require(strncmp(call(&self, functions[i]).text, "Error: ", 7) == 0);
    require(answer(&self, "Error", "stop") == 0);
}

static void a_call_that_is_not_json_gets_an_error_too(void **state) {
    (void)state;
    game self = begin(1, false);
    json_t *turn = json_pack("{s:s,s:s}", "role", "assistant", "content", "<tool_call>{1 + 2");
    json_t *reply = hr_calculator_env.step(
        self.episode, &(hr_env_turn){.message = turn, .finish_reason = "stop"}, NULL);
    const json_t *result = json_array_get(json_object_get(reply, "messages"), 0);
    require(result && strstr(hr_json_string_at(result, "content"), "malformed"));
    json_decref(reply);
    json_decref(turn);
    require(answer(&self, "3", "stop") == 0);
}

static void other_options_are_refused(void **state) {
    (void)state;
    void *shared;
    json_t *options = json_pack("{s:i}", "corrupt_tool", 1);
    assert_fails(hr_calculator_env.open(&shared, options, ".", &test_error), "true or false");
    json_decref(options);
}

static void bad_expressions_are_refused(void **state) {
    (void)state;
    static const char *const texts[] = {"",    " ",    "1+",    "*2",    "(1",   "1)",      "()",
                                        "1 2", "1..2", ".",     "1e3",   "0x10", "inf",     "nan",
                                        "1/0", "2**3", "1,000", "2 x 3", "1=1",  "1/(1/0)", "2(3)"};
    double value;
    for (size_t i = 0; i < HR_COUNT(texts); i++)
        if (hr_expression_value(texts[i], &value))
            fail_at(__FILE__, __LINE__, "'%s' gave %g", texts[i], value);
    static char endless[1000000];
    for (const char *c = "(-9"; *c; c++) {
        memset(endless, *c, sizeof endless - 1);
        require(!hr_expression_value(endless, &value));
    }
}

// Writes a random tree with only the brackets that it needs, and returns its value. `binding` is
// how tightly its place binds: 0 anywhere, 1 as a term, 2 as a factor.
static double write_tree(hr_random *random, int depth, int binding, hr_buf *text) {
    int64_t kind = hr_random_between(random, depth ? 0 : 5, 5);
    hr_buf_puts(text, hr_random_between(random, 0, 1) ? " " : "");
    if (kind == 5) {
        double number = (double)hr_random_between(random, 0, 400) / 8;
        hr_buf_printf(text, "%g", number);
        return number;
    }
    if (kind == 4) {
        hr_buf_putc(text, '-');
        return -write_tree(random, depth - 1, 2, text);
    }
    int own = (int)kind / 2;
    hr_buf_puts(text, own < binding ? "(" : "");
    double a = write_tree(random, depth - 1, own, text);
    hr_buf_putc(text, "+-*/"[kind]);
    double b = write_tree(random, depth - 1, own + 1, text);
    hr_buf_puts(text, own < binding ? ") " : "");
    return kind == 0 ? a + b : kind == 1 ? a - b : kind == 2 ? a * b : b == 0 ? NAN : a / b;
}

static void random_expressions_have_the_value_of_their_tree(void **state) {
    (void)state;
    hr_random random = {1};
    for (int i = 0; i < 5000; i++) {
        hr_buf text = {0};
        double expected = write_tree(&random, i % 6, 0, &text), value;
        bool valid = hr_expression_value(text.data, &value);
        if (valid ? value != expected : isfinite(expected))
            fail_at(__FILE__, __LINE__, "'%s' gave %g, not %g", text.data, value, expected);
        text.data[hr_random_between(&random, 0, (int64_t)text.size - 1)] = (char)(1 + i % 255);
        require(!hr_expression_value(text.data, &value) || isfinite(value));
        hr_buf_free(&text);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(problems_have_all_operations_and_right_answers),
        cmocka_unit_test(the_splits_share_no_wording),
        cmocka_unit_test(reading_the_tool_succeeds_unless_it_is_corrupt),
        cmocka_unit_test(thousands_may_have_commas),
        cmocka_unit_test(guesses_earn_nothing),
        cmocka_unit_test(a_right_call_alone_earns_a_part),
        cmocka_unit_test(malformed_calls_get_an_error_as_their_result),
        cmocka_unit_test(a_call_that_is_not_json_gets_an_error_too),
        cmocka_unit_test(other_options_are_refused),
        cmocka_unit_test(bad_expressions_are_refused),
        cmocka_unit_test(random_expressions_have_the_value_of_their_tree),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
