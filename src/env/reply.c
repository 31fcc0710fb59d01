#include "env/reply.h"

enum { SHOWN_BYTES = 120, MAX_STOP_BYTES = 256 };

static bool refuse(const char *subject, const char *rule, const json_t *value, hr_error *err) {
    hr_buf shown = {0};
    if (value)
        hr_json_append(&shown, value);
    hr_error_set(err, HR_BAD_INPUT, "%s must be %s, but is %.*s%s", subject, rule, SHOWN_BYTES,
                 value ? hr_buf_text(&shown) : "missing", shown.size > SHOWN_BYTES ? "..." : "");
    hr_buf_free(&shown);
    return false;
}

static bool check_messages(const json_t *messages, hr_error *err) {
    if (!json_is_array(messages))
        return refuse("\"messages\"", "a list", messages, err);
    for (size_t i = 0; i < json_array_size(messages); i++) {
        const json_t *message = json_array_get(messages, i);
        if (!hr_json_string_at(message, "role"))
            return refuse("a message", "an object with a \"role\"", message, err);
    }
    return true;
}

static bool check_tools(const json_t *tools, hr_error *err) {
    if (!json_is_array(tools))
        return refuse("\"tools\"", "a list", tools, err);
    for (size_t i = 0; i < json_array_size(tools); i++)
        if (!json_is_object(json_array_get(tools, i)))
            return refuse("a tool", "an object (its JSON schema)", json_array_get(tools, i), err);
    return true;
}

static bool read_flag(const json_t *value, const char *subject, bool *flag, hr_error *err) {
    *flag = json_is_true(value) || json_number_value(value) == 1;
    bool zero = json_is_number(value) && json_number_value(value) == 0;
    return !value || *flag || zero || json_is_false(value) ||
           refuse(subject, "true or false", value, err);
}

static bool read_reward(const json_t *value, double *reward, hr_error *err) {
    if (json_is_null(value))
        return hr_reject(err, "\"reward\" must be a finite number, but is NaN, infinite or null");
    *reward = json_is_true(value) ? 1 : json_number_value(value);
    return !value || json_is_number(value) || json_is_boolean(value) ||
           refuse("\"reward\"", "a number", value, err);
}

static bool check_rewards(json_t *rewards, hr_error *err) {
    if (rewards && !json_is_object(rewards))
        return refuse("\"rewards\"", "an object of numbers by name", rewards, err);
    const char *name;
    json_t *value;
    json_object_foreach(rewards, name, value) {
        if (!json_is_number(value) && !json_is_boolean(value) && !json_is_null(value))
            return refuse("each of \"rewards\"", "a number", value, err);
    }
    return true;
}

static bool read_next_turn(const json_t *object, hr_env_reply *reply, hr_error *err) {
    const json_t *most = hr_json_member(object, "max_tokens");
    if (most && !(json_number_value(most) >= 1 && json_number_value(most) <= INT32_MAX))
        return refuse("\"max_tokens\"", "a number from 1 to 2147483647", most, err);
    reply->max_tokens = (int)json_number_value(most);
    json_t *stop = hr_json_member(object, "stop");
    bool ok = !stop || json_is_array(stop);
    for (size_t i = 0; ok && i < json_array_size(stop); i++) {
        size_t length = json_string_length(json_array_get(stop, i));
        ok = length > 0 && length <= MAX_STOP_BYTES;
    }
    reply->stop = json_array_size(stop) ? stop : NULL;
    return (ok || refuse("\"stop\"", "a list of strings of 1 to 256 bytes", stop, err)) &&
           read_flag(hr_json_member(object, "plain"), "\"plain\"", &reply->plain, err);
}

static bool read_rewrite(const json_t *object, hr_env_reply *reply, hr_error *err) {
    if (!read_flag(hr_json_member(object, "rewrite"), "\"rewrite\"", &reply->rewrite, err))
        return false;
    if (!reply->rewrite)
        return true;
    reply->tools = hr_json_member(object, "tools");
    return (!reply->tools || check_tools(reply->tools, err)) &&
           (reply->done || json_array_size(reply->messages) > 0 ||
            hr_reject(err, "\"messages\" is empty; with \"rewrite\" it must hold the whole "
                           "conversation"));
}

bool hr_env_looks_like_reply(const json_t *object) {
    return json_object_get(object, "messages") || json_object_get(object, "reward") ||
           json_object_get(object, "done") || json_object_get(object, "error");
}

bool hr_env_read_reset_reply(json_t *object, hr_env_reply *reply, hr_error *err) {
    json_t *messages = json_object_get(object, "messages"),
           *tools = hr_json_member(object, "tools");
    if (!check_messages(messages, err) || (tools && !check_tools(tools, err)))
        return false;
    if (json_array_size(messages) == 0)
        return hr_reject(err, "\"messages\" is empty; it must hold the prompt");
    *reply = (hr_env_reply){.outcome = HR_ENV_REPLY,
                            .messages = messages,
                            .tools = json_array_size(tools) ? tools : NULL};
    return read_next_turn(object, reply, err);
}

bool hr_env_read_step_reply(json_t *object, hr_env_reply *reply, hr_error *err) {
    if (!hr_env_looks_like_reply(object))
        return refuse("it", "an object with \"messages\", \"reward\" or \"done\"", object, err);
    if (!hr_json_member(object, "messages") &&
        json_object_set_new(object, "messages", json_array()) != 0)
        return hr_no_memory(err);
    *reply = (hr_env_reply){.outcome = HR_ENV_REPLY,
                            .messages = hr_json_member(object, "messages"),
                            .rewards = hr_json_member(object, "rewards")};
    const json_t *success = hr_json_member(object, "success");
    bool succeeded;
    if (!check_messages(reply->messages, err) || !check_rewards(reply->rewards, err) ||
        !read_reward(json_object_get(object, "reward"), &reply->reward, err) ||
        !read_flag(hr_json_member(object, "done"), "\"done\"", &reply->done, err) ||
        !read_flag(success, "\"success\"", &succeeded, err))
        return false;
    reply->success = !success ? HR_SUCCESS_UNKNOWN : succeeded ? HR_SUCCESS_YES : HR_SUCCESS_NO;
    return read_rewrite(object, reply, err) && read_next_turn(object, reply, err);
}
