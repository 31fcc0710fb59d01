#include "api/messages.h"

#include "api/parameters.h"
#include "text/chat_turns.h"

enum { MAX_TOOLS = 128, MAX_NAME_BYTES = 256 };

static bool replace(json_t *object, const char *key, json_t *value, hr_api_problem *problem) {
    return json_object_set_new(object, key, value) == 0 || hr_no_memory(&problem->error);
}

static bool prepare_role(json_t *message, size_t index, hr_api_problem *problem) {
    static const char *const roles[] = {"system", "user", "assistant", "tool"};
    const json_t *role = json_object_get(message, "role");
    if (hr_api_is_word(role, "developer"))
        return replace(message, "role", json_string("system"), problem);
    for (size_t i = 0; i < HR_COUNT(roles); i++)
        if (hr_api_is_word(role, roles[i]))
            return true;
    return hr_api_reject(problem, "messages",
                         "item %zu needs a role: system, developer, user, assistant or tool",
                         index);
}

static bool prepare_content(json_t *message, size_t index, hr_api_problem *problem) {
    const json_t *content = hr_json_member(message, "content");
    if (json_is_string(content))
        return true;
    bool ok = content ? json_is_array(content)
                      : hr_api_is_word(json_object_get(message, "role"), "assistant");
    hr_buf joined = {0};
    ok = ((ok && hr_message_join_parts(content, &joined)) ||
          hr_api_reject(problem, "messages",
                        "item %zu needs content: a string, or a list of parts of type \"text\"; "
                        "images, audio and files are not supported",
                        index)) &&
         hr_buf_check(&joined, &problem->error) &&
         replace(message, "content", json_stringn(hr_buf_text(&joined), joined.size), problem);
    hr_buf_free(&joined);
    return ok;
}

// NULL unless they are an object, one in a string, or nothing at all.
static json_t *parsed_arguments(json_t *given) {
    json_t *parsed = NULL;
    hr_error malformed;
    if (!given || hr_api_is_word(given, ""))
        return json_object();
    if (json_is_string(given))
        hr_json_parse(json_string_value(given), json_string_length(given), &parsed, &malformed);
    else
        parsed = json_incref(given);
    if (json_is_object(parsed))
        return parsed;
    json_decref(parsed);
    return NULL;
}

static bool prepare_calls(json_t *message, size_t index, size_t *room, hr_api_problem *problem) {
    const json_t *calls = hr_json_member(message, "tool_calls");
    if (calls && !json_is_array(calls))
        return hr_api_reject(problem, "messages", "item %zu has tool_calls that are not a list",
                             index);
    for (size_t i = 0; i < json_array_size(calls); i++) {
        json_t *function = json_object_get(json_array_get(calls, i), "function");
        json_t *given = hr_json_member(function, "arguments");
        if (!hr_api_afford(json_string_value(given), json_string_length(given), room, problem))
            return false;
        json_t *arguments = hr_json_string_at(function, "name") ? parsed_arguments(given) : NULL;
        if (!arguments)
            return hr_api_reject(
                problem, "messages",
                "item %zu has a tool call (%zu) that needs a function with a name, and "
                "arguments that spell a JSON object",
                index, i);
        if (!replace(function, "arguments", arguments, problem))
            return false;
    }
    if (json_array_size(calls) == 0)
        json_object_del(message, "tool_calls");
    return true;
}

// Clients send back every field of a reply, and templates ask whether a key is there.
static void remove_nulls(json_t *message) {
    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe(message, next, key, value) {
        if (json_is_null(value))
            json_object_del(message, key);
    }
}

bool hr_api_prepare_messages(json_t *messages, size_t *room, hr_api_problem *problem) {
    if (json_array_size(messages) == 0)
        return hr_api_reject(problem, "messages", "must be a list of at least one message");
    for (size_t i = 0; i < json_array_size(messages); i++) {
        json_t *message = json_array_get(messages, i);
        if (!prepare_role(message, i, problem) || !prepare_content(message, i, problem) ||
            !prepare_calls(message, i, room, problem))
            return false;
        remove_nulls(message);
        if (json_object_get(message, "function_call"))
            return hr_api_reject(
                problem, "messages",
                "item %zu has a function_call, which is not supported; use tool_calls", i);
    }
    return true;
}

bool hr_api_tool_names(const json_t *tools, json_t **names, hr_api_problem *problem) {
    *names = json_array();
    if (!json_is_array(tools) || json_array_size(tools) > MAX_TOOLS)
        return hr_api_reject(problem, "tools", "must be a list of at most %d tools", MAX_TOOLS);
    for (size_t i = 0; i < json_array_size(tools); i++) {
        const json_t *tool = json_array_get(tools, i),
                     *function = json_object_get(tool, "function");
        json_t *name = json_object_get(function, "name");
        if (!hr_api_is_word(json_object_get(tool, "type"), "function") ||
            json_string_length(name) == 0 || json_string_length(name) > MAX_NAME_BYTES)
            return hr_api_reject(
                problem, "tools",
                "item %zu must be {\"type\": \"function\", \"function\": {\"name\": "
                "...}}, with a name of at most %d bytes",
                i, MAX_NAME_BYTES);
        if (json_array_append_new(*names, json_pack("{sO}", "name", name)) != 0)
            return hr_no_memory(&problem->error);
    }
    return true;
}
