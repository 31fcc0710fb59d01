// Word problems to solve with a calculator tool. A turn with a call gets the tool's result, and a
// turn without one is the final answer.
#include "base/random.h"
#include "env/builtin.h"
#include "env/calculator_problems.h"
#include "env/expression.h"
#include "env/tools.h"
#include "text/toolcall.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

// The right final answer earns 1 in all. The right call alone earns a part of it.
static const double right_call_reward = 0.5;

typedef struct {
    bool corrupt_tool; // a check that success comes from reading the tool
} calculator;

typedef struct {
    hr_problem problem;
    double tool_error; // added to each result
    bool called_right;
} calculation;

static bool open_calculator(void **shared, const json_t *options, const char *folder,
                            hr_error *err) {
    (void)folder;
    const json_t *corrupt = json_object_get(options, "corrupt_tool");
    if (json_object_size(options) > (size_t)json_is_boolean(corrupt))
        return hr_reject(err, "the options of the calculator are corrupt_tool (true or false), "
                              "delay, delay_tail and delay_eval");
    calculator *self = *shared = malloc(sizeof *self);
    if (!self)
        return hr_no_memory(err);
    self->corrupt_tool = json_is_true(corrupt);
    return true;
}

static json_t *message(const char *role, const char *content) {
    return json_pack("{s:s,s:s}", "role", role, "content", content);
}

#define CALL(expression)                                                                           \
    "<tool_call>{\"name\": \"calculator\", \"arguments\": {\"expression\": \"" expression          \
    "\"}}</tool_call>"

// Small models ignore a description of tools, and some templates drop it, so one is shown in use.
static json_t *prompt(const char *question) {
    return json_pack(
        "[oooooo]", message("system", "Solve the problem with the calculator, using + - * or /."),
        message("user", "What is 64210 plus 385?"), message("assistant", CALL("64210 + 385")),
        message("tool", "64595"), message("assistant", "64595"), message("user", question));
}

static json_t *tools(void) {
    return json_pack("[{s:s,s:{s:s,s:s,s:{s:s,s:{s:{s:s}},s:[s]}}}]", "type", "function",
                     "function", "name", "calculator", "description",
                     "Evaluates an arithmetic expression.", "parameters", "type", "object",
                     "properties", "expression", "type", "string", "required", "expression");
}

static json_t *reset(void *shared, void **episode, const hr_env_start *start) {
    calculation *self = *episode = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    hr_buf question = {0};
    self->problem = hr_problem_make((uint32_t)start->seed, start->split, &question);
    if (((const calculator *)shared)->corrupt_tool)
        self->tool_error = (double)hr_random_between(&(hr_random){start->seed}, 1, 99);
    json_t *reply = question.failed ? NULL
                                    : json_pack("{s:o,s:o}", "messages", prompt(question.data),
                                                "tools", tools());
    hr_buf_free(&question);
    return reply;
}

static json_t *run_tool(calculation *self, const json_t *call) {
    const json_t *function = json_object_get(call, "function");
    const char *name = hr_json_string_at(function, "name");
    const char *expression =
        hr_json_string_at(json_object_get(function, "arguments"), "expression");
    double value;
    if (!name || strcmp(name, "calculator") != 0)
        return message("tool", "Error: the only tool is calculator.");
    if (!expression || !hr_expression_value(expression, &value))
        return message("tool", "Error: not a valid expression.");
    self->called_right = value == (double)self->problem.answer; // trying all four earns nothing
    return json_pack("{s:s,s:o}", "role", "tool", "content",
                     json_sprintf("%.12g", value + self->tool_error));
}

// The last number of the text, so that a list of guesses gains nothing. NaN if there is none.
static double final_number(const char *text) {
    double last = NAN;
    for (const char *at = text; *at;) {
        if (!isdigit((unsigned char)*at)) {
            at++;
            continue;
        }
        double sign = at > text && at[-1] == '-' ? -1 : 1, value = 0, unit = 0;
        for (; isdigit((unsigned char)*at) ||
               (*at && strchr(",.", *at) && isdigit((unsigned char)at[1]));
             at++) {
            if (*at == '.')
                unit = 1;
            else if (*at != ',')
                value = unit > 0 ? value + (unit /= 10) * (*at - '0') : 10 * value + (*at - '0');
        }
        last = sign * value;
    }
    return last;
}

static json_t *step(void *episode, const hr_env_turn *turn, const atomic_bool *abandoned) {
    (void)abandoned;
    calculation *self = episode;
    const json_t *calls = json_object_get(turn->message, "tool_calls");
    if (json_array_size(calls) > 0 && !turn->last) {
        json_t *results = json_array();
        for (size_t i = 0; i < json_array_size(calls); i++)
            json_array_append_new(results, run_tool(self, json_array_get(calls, i)));
        return json_pack("{s:o}", "messages", results);
    }
    if (!turn->last && hr_message_has_broken_call(turn->message))
        return json_pack("{s:[o]}", "messages", hr_tool_malformed());
    const char *content = hr_json_string_at(turn->message, "content");
    bool success = content && !calls && strcmp(turn->finish_reason, "length") != 0 &&
                   final_number(content) == (double)self->problem.answer;
    return json_pack("{s:f,s:b,s:b}", "reward",
                     success ? 1 : self->called_right * right_call_reward, "success", success,
                     "done", true);
}

const hr_builtin_env hr_calculator_env = {"calculator", open_calculator, free, reset, step, free,
                                          NULL};
