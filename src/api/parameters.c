#include "api/parameters.h"

#include <math.h>
#include <string.h>

// Templates indent what they show, so depth multiplies their text.
enum { MAX_DEPTH = 64 };

// A space follows each name.
static const char on_both_routes[] =
    "max_tokens n logprobs seed stop stream stream_options temperature top_k top_p "
    // These change no result.
    "metadata model prompt_cache_key prompt_cache_retention safety_identifier service_tier store "
    "user ";
static const char on_chat[] = "chat_template_kwargs max_completion_tokens messages "
                              "parallel_tool_calls tool_choice tools top_logprobs ";
static const char on_completions[] = "echo prompt ";

// Not implemented, but accepted with the value that asks for nothing.
static const struct {
    const char *name, *neutral;
} unimplemented[] = {
    {"best_of", "1"},
    {"echo", "false"},
    {"frequency_penalty", "0"},
    {"function_call", "\"none\""},
    {"functions", "[]"},
    {"ignore_eos", "false"},
    {"logit_bias", "{}"},
    {"min_p", "0"},
    {"min_tokens", "0"},
    {"modalities", "[\"text\"]"},
    {"presence_penalty", "0"},
    {"repetition_penalty", "1"},
    {"response_format", "{\"type\":\"text\"}"},
    {"suffix", "\"\""},
};

bool hr_api_afford(const char *text, size_t size, size_t *room, hr_api_problem *problem) {
    hr_json_cost cost = hr_json_measure(text, size);
    if (cost.depth > MAX_DEPTH)
        return hr_reject(&problem->error, "the request's body is nested %zu deep; the most is %d",
                         cost.depth, MAX_DEPTH);
    if (cost.bytes > *room)
        return hr_api_fail(problem, 413, "request_too_large",
                           "the request's body has too many JSON values; send fewer, or raise the "
                           "server's --max-body");
    *room -= cost.bytes;
    return true;
}

bool hr_api_parse_object(const hr_buf *body, json_t **object, hr_api_problem *problem) {
    *object = NULL;
    if (!hr_json_parse(body->data, body->size, object, &problem->error))
        return hr_fail_in(&problem->error, "the request's body");
    return json_is_object(*object) ||
           hr_reject(&problem->error, "the request's body must be a JSON object");
}

static bool is_listed(const char *list, const char *name) {
    size_t length = strlen(name);
    for (const char *word = list; *word; word += strcspn(word, " ") + 1)
        if (strcspn(word, " ") == length && strncmp(word, name, length) == 0)
            return true;
    return false;
}

static bool has_value(const json_t *value, const char *spelling) {
    json_t *other = json_loads(spelling, JSON_DECODE_ANY, NULL);
    bool same = json_is_number(value) && json_is_number(other)
                    ? json_number_value(value) == json_number_value(other)
                    : json_equal(value, other);
    json_decref(other);
    return same;
}

static bool check_unused(const char *name, const json_t *value, hr_api_problem *problem) {
    for (size_t i = 0; i < HR_COUNT(unimplemented); i++)
        if (strcmp(name, unimplemented[i].name) == 0)
            return has_value(value, unimplemented[i].neutral) ||
                   hr_api_reject(problem, name, "is not supported; leave it out, or set it to %s",
                                 unimplemented[i].neutral);
    return hr_api_reject(problem, name,
                         "is not a parameter that this route supports; leave it out");
}

bool hr_api_check_names(const json_t *body, bool is_chat, hr_api_problem *problem) {
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)body, name, value) {
        if (!json_is_null(value) && !is_listed(on_both_routes, name) &&
            !is_listed(is_chat ? on_chat : on_completions, name) &&
            !check_unused(name, value, problem)) {
            problem->code = "unsupported_parameter";
            return false;
        }
    }
    return true;
}

bool hr_api_is_word(const json_t *value, const char *word) {
    return json_is_string(value) && json_string_length(value) == strlen(word) &&
           strcmp(json_string_value(value), word) == 0;
}

bool hr_api_boolean(const json_t *object, const char *name, bool *value, hr_api_problem *problem) {
    const json_t *given = hr_json_member(object, name);
    if (given && !json_is_boolean(given))
        return hr_api_reject(problem, name, "must be true or false");
    *value = given ? json_is_true(given) : *value;
    return true;
}

static bool is_between(const json_t *value, double low, double high) {
    return json_is_number(value) && json_number_value(value) >= low &&
           json_number_value(value) <= high;
}

bool hr_api_integer(const json_t *object, const char *name, int low, int high, int *value,
                    hr_api_problem *problem) {
    const json_t *given = hr_json_member(object, name);
    if (given && (!is_between(given, low, high) || fmod(json_number_value(given), 1) != 0))
        return hr_api_reject(problem, name, "must be a whole number from %d to %d", low, high);
    *value = given ? (int)json_number_value(given) : *value;
    return true;
}

bool hr_api_real(const json_t *object, const char *name, double low, double high, double *value,
                 hr_api_problem *problem) {
    const json_t *given = hr_json_member(object, name);
    if (given && !is_between(given, low, high))
        return hr_api_reject(problem, name, "must be a number from %g to %g", low, high);
    *value = given ? json_number_value(given) : *value;
    return true;
}
