#include "task/supervised/messages.h"

#include "text/chat_turns.h"

#include <string.h>

// ShareGPT has names of its own.
static const char *role_of(const char *speaker) {
    static const char *const names[][2] = {
        {"human", "user"}, {"gpt", "assistant"}, {"observation", "tool"}};
    for (size_t i = 0; i < HR_COUNT(names); i++)
        if (strcmp(speaker, names[i][0]) == 0)
            return names[i][1];
    return speaker;
}

// Tables give each message the keys of all, as nulls, which a template would take for values.
static json_t *tidied(const json_t *message) {
    const char *speaker = hr_json_string_at(message, "from"), *key;
    if (speaker && !hr_json_member(message, "role"))
        return json_pack("{ss sO*}", "role", role_of(speaker), "content",
                         json_object_get(message, "value"));
    json_t *copy = json_object(), *value;
    json_object_foreach((json_t *)message, key, value) {
        if (!json_is_null(value))
            json_object_set(copy, key, value);
    }
    if (hr_json_member(copy, "tool_calls") && !hr_json_member(copy, "content"))
        json_object_set_new(copy, "content", json_string(""));
    return copy;
}

// As `serve` does. Most templates expect text, and some would write out the list.
static bool join_parts(json_t *message, hr_error *err) {
    const json_t *parts = json_object_get(message, "content");
    hr_buf joined = {0};
    bool all_text = json_is_array(parts) && hr_message_join_parts(parts, &joined);
    bool ok = hr_buf_check(&joined, err) &&
              (!all_text ||
               json_object_set_new(message, "content",
                                   json_stringn(hr_buf_text(&joined), joined.size)) == 0 ||
               hr_no_memory(err));
    hr_buf_free(&joined);
    return ok;
}

bool hr_messages_add(json_t *messages, const json_t *row, const char *column, const char *role,
                     hr_error *err) {
    const json_t *given = hr_json_member(row, column);
    if (role && json_is_string(given))
        return json_array_append_new(messages,
                                     json_pack("{ss sO}", "role", role, "content", given)) == 0 ||
               hr_no_memory(err);
    if (!json_is_array(given))
        return hr_reject(err, "\"%s\" must be %sa list of messages", column,
                         role ? "text or " : "");
    for (size_t i = 0; i < json_array_size(given); i++) {
        json_t *message = tidied(json_array_get(given, i));
        if (json_array_append_new(messages, message) != 0)
            return hr_no_memory(err);
        const json_t *content = hr_json_member(message, "content");
        if (!hr_json_string_at(message, "role") ||
            !(json_is_string(content) || json_is_array(content) || json_is_object(content)))
            return hr_reject(err,
                             "message %zu of \"%s\" must have a role and content, like "
                             "{\"role\": \"user\", \"content\": \"Hello\"}",
                             i + 1, column);
        const json_t *weight = hr_json_member(message, "weight");
        if (json_is_number(weight) && json_number_value(weight) != 1)
            return hr_reject(err,
                             "message %zu of \"%s\" has a \"weight\" other than 1, but all turns "
                             "of the assistant train alike; put those that must not into a "
                             "\"prompt\", and the rest into a \"completion\"",
                             i + 1, column);
        if (!join_parts(message, err))
            return false;
    }
    return true;
}
