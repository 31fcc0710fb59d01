#include "env/mcp/turn.h"

#include "env/tools.h"

#include <string.h>

// Servers drop a message that is nested too deeply, without an answer.
enum { DEEPEST_ARGUMENTS = 64 };

static const json_t *calls_of(const hr_mcp_turn *held) {
    return json_object_get(held->message, "tool_calls");
}

bool hr_mcp_turn_hold(hr_mcp_turn *held, const hr_env_turn *turn, bool with_tokens) {
    *held = (hr_mcp_turn){.message = json_deep_copy(turn->message),
                          .results = json_array(),
                          .finish_reason = json_string(turn->finish_reason),
                          .prompt_length = turn->prompt_length,
                          .turn_start = turn->turn_start};
    if (with_tokens && turn->length)
        hr_tokens_append(&held->tokens, turn->tokens, turn->length);
    return held->message && held->results && !held->tokens.failed;
}

void hr_mcp_turn_clear(hr_mcp_turn *held) {
    json_decref(held->message);
    json_decref(held->results);
    json_decref(held->finish_reason);
    hr_tokens_free(&held->tokens);
    *held = (hr_mcp_turn){0};
}

const json_t *hr_mcp_turn_next_call(const hr_mcp_turn *held) {
    return json_array_get(calls_of(held), json_array_size(held->results));
}

bool hr_mcp_turn_is_shared(const hr_mcp_turn *held) {
    for (size_t i = 0; i < json_array_size(held->results); i++)
        if (json_is_null(json_array_get(held->results, i)))
            return true;
    return false;
}

json_t *hr_mcp_turn_split(const hr_mcp_turn *held, json_t *earlier) {
    json_t *ours = json_pack("{ss ss s[]}", "role", "assistant", "content", "", "tool_calls");
    json_t *theirs = json_copy(held->message);
    bool ok = json_array_append(earlier, ours) == 0 &&
              json_object_set_new(theirs, "tool_calls", json_array()) == 0;
    for (size_t i = 0; ok && i < json_array_size(held->results); i++) {
        json_t *result = json_array_get(held->results, i);
        json_t *calls = json_object_get(json_is_null(result) ? theirs : ours, "tool_calls");
        ok = json_array_append(calls, json_array_get(calls_of(held), i)) == 0 &&
             (json_is_null(result) || json_array_append(earlier, result) == 0);
    }
    json_decref(ours);
    if (!ok)
        json_decref(theirs);
    return ok ? theirs : NULL;
}

// The index of the call's result. One that names no call goes by its order.
static size_t find_result(const json_t *messages, const json_t *call) {
    size_t count = json_array_size(messages), unnamed = count;
    for (size_t i = 0; i < count; i++) {
        const json_t *message = json_array_get(messages, i);
        const json_t *id = json_object_get(message, "tool_call_id");
        if (strcmp(hr_json_string_at(message, "role"), "tool") != 0)
            continue;
        if (json_equal(id, json_object_get(call, "id")))
            return i;
        if (!json_is_string(id) && unnamed == count)
            unnamed = i;
    }
    return unnamed;
}

json_t *hr_mcp_turn_merge(const hr_mcp_turn *held, json_t *theirs) {
    json_t *merged = json_array(), *left = json_copy(theirs);
    bool ok = merged && left;
    for (size_t i = 0; ok && i < json_array_size(held->results); i++) {
        json_t *result = json_array_get(held->results, i);
        if (!json_is_null(result)) {
            ok = json_array_append(merged, result) == 0;
            continue;
        }
        size_t found = find_result(left, json_array_get(calls_of(held), i));
        if (found < json_array_size(left))
            ok = json_array_append(merged, json_array_get(left, found)) == 0 &&
                 json_array_remove(left, found) == 0;
    }
    ok = ok && json_array_extend(merged, left) == 0;
    json_decref(left);
    if (!ok)
        json_decref(merged);
    return ok ? merged : NULL;
}

json_t *hr_mcp_call_arguments(const json_t *call) {
    const json_t *given = hr_tool_arguments(call);
    if (!given || json_is_null(given))
        return json_object();
    hr_buf text = {0};
    if (json_is_string(given))
        hr_buf_append(&text, json_string_value(given), json_string_length(given));
    else
        hr_json_append(&text, given);
    json_t *arguments = NULL;
    hr_error ignored;
    bool parsed = hr_json_measure(hr_buf_text(&text), text.size).depth <= DEEPEST_ARGUMENTS &&
                  hr_json_parse(hr_buf_text(&text), text.size, &arguments, &ignored);
    hr_buf_free(&text);
    if (parsed && json_is_object(arguments))
        return arguments;
    if (parsed)
        json_decref(arguments);
    return NULL;
}
