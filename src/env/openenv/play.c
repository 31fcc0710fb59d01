#include "env/openenv/play.h"

#include "base/log.h"
#include "env/openenv/action.h"
#include "env/openenv/observation.h"
#include "env/openenv/opening.h"
#include "env/tools.h"
#include "text/toolcall.h"

#include <string.h>

void hr_openenv_play_free(hr_openenv_play *play) {
    json_decref(play->row);
    json_decref(play->tools);
    json_decref(play->calls);
    json_decref(play->messages);
}

static bool is_text(const json_t *object, const char *key, const char *expected) {
    const char *text = hr_json_string_at(object, key);
    return text && strcmp(text, expected) == 0;
}

// Takes over the message.
static bool add_message(hr_openenv_play *play, json_t *message, hr_error *err) {
    return json_array_append_new(play->messages, message) == 0 || hr_no_memory(err);
}

// A tool's result if there is a call, and otherwise the user's message. It is cut at once, since a
// turn may make many calls.
static json_t *message_of(const hr_openenv_rules *rules, const json_t *call, const hr_buf *text) {
    json_t *message = call ? hr_tool_result(call, hr_buf_text(text), text->size)
                           : json_pack("{ss so}", "role", "user", "content",
                                       hr_json_text(hr_buf_text(text), text->size));
    if (!text->failed && (!rules->max_output || hr_tool_cut_content(message, rules->max_output)))
        return message;
    json_decref(message);
    return NULL;
}

static bool tell_model(hr_openenv_play *play, const hr_openenv_rules *rules, const hr_buf *text,
                       hr_error *err) {
    const json_t *call =
        play->phase == HR_AWAIT_CALL ? json_array_get(play->calls, play->calls_made - 1) : NULL;
    return add_message(play, message_of(rules, call, text), err);
}

static bool is_offered(const json_t *tools, const json_t *call) {
    for (size_t i = 0; i < json_array_size(tools); i++)
        if (strcmp(hr_tool_name(json_array_get(tools, i)), hr_tool_name(call)) == 0)
            return true;
    return false;
}

static bool request(hr_openenv_play *play, hr_openenv_phase phase, json_t *message,
                    hr_openenv_move *move) {
    play->phase = phase;
    move->request = message;
    return message || hr_no_memory(&move->problem);
}

// Makes the turn's next call, or else ends the turn.
static bool go_on(hr_openenv_play *play, const hr_openenv_rules *rules, hr_openenv_move *move) {
    while (!play->done && play->calls_made < json_array_size(play->calls)) {
        const json_t *call = json_array_get(play->calls, play->calls_made++);
        if (is_offered(play->tools, call))
            return request(play, HR_AWAIT_CALL, hr_openenv_call_request(call), move);
        play->reward += rules->settings.rejected_reward;
        if (!add_message(play, hr_tool_unknown(call, play->tools), &move->problem))
            return false;
    }
    json_t *success =
        play->success == HR_SUCCESS_UNKNOWN ? NULL : json_boolean(play->success == HR_SUCCESS_YES);
    move->reply = json_pack("{sO so sb so*}", "messages", play->messages, "reward",
                            hr_json_number(play->reward), "done", play->done, "success", success);
    return move->reply || hr_no_memory(&move->problem);
}

static bool act(hr_openenv_play *play, const hr_openenv_rules *rules, const json_t *message,
                hr_openenv_move *move) {
    json_t *step;
    hr_error mistake;
    if (hr_openenv_step_request(&rules->settings, message, &step, &mistake))
        return request(play, HR_AWAIT_STEP, step, move);
    play->reward += rules->settings.rejected_reward;
    json_t *complaint =
        json_pack("{ss ss+}", "role", "user", "content", "Error: ", mistake.message);
    return add_message(play, complaint, &move->problem) && go_on(play, rules, move);
}

void hr_openenv_play_turn(hr_openenv_play *play, const hr_openenv_rules *rules,
                          const json_t *message, hr_openenv_move *move) {
    json_decref(play->messages);
    json_decref(play->calls);
    play->messages = json_array();
    play->calls = play->tools ? json_deep_copy(json_object_get(message, "tool_calls")) : NULL;
    play->calls_made = 0;
    play->reward = 0;
    if (json_array_size(play->calls)) {
        go_on(play, rules, move);
    } else if (play->tools && hr_message_has_broken_call(message)) {
        play->reward = rules->settings.rejected_reward;
        if (add_message(play, hr_tool_malformed(), &move->problem))
            go_on(play, rules, move);
    } else if (play->tools && !rules->settings.action) {
        play->done = true;
        go_on(play, rules, move);
    } else {
        act(play, rules, message, move);
    }
}

static bool offer_opening(hr_openenv_play *play, hr_openenv_rules *rules, hr_openenv_move *move) {
    rules->has_opened = true;
    move->reply = json_pack("{sO sO*}", "messages", play->messages, "tools", play->tools);
    return move->reply || hr_no_memory(&move->problem);
}

static bool compose_opening(hr_openenv_play *play, const hr_openenv_rules *rules,
                            const json_t *data, hr_error *err) {
    hr_buf text = {0};
    bool ok = hr_openenv_text(&rules->settings, data, &text, err);
    json_t *cut = ok ? message_of(rules, NULL, &text) : NULL;
    ok = ok && (cut || hr_no_memory(err)) &&
         (hr_openenv_opening(&rules->settings, rules->prompt, play->row,
                             json_object_get(cut, "content"), &play->messages, err) ||
          hr_openenv_show(data, err));
    json_decref(cut);
    hr_buf_free(&text);
    return ok;
}

static bool hear_reset(hr_openenv_play *play, hr_openenv_rules *rules, const json_t *data,
                       hr_openenv_move *move) {
    if (!compose_opening(play, rules, data, &move->problem)) {
        move->fatal = !rules->has_opened;
        return false;
    }
    if (rules->settings.success || json_is_boolean(hr_openenv_find(data, "success")))
        play->success = HR_SUCCESS_NO;
    if (rules->settings.format == HR_ACTION_TOOLS)
        return request(play, HR_AWAIT_TOOLS, hr_openenv_list_request(), move);
    return offer_opening(play, rules, move);
}

static void read_success(hr_openenv_play *play, hr_openenv_rules *rules, const json_t *data) {
    const char *path = rules->settings.success;
    const json_t *value = hr_openenv_find(data, path ? path : "success");
    if (path ? value != NULL : json_is_boolean(value)) {
        rules->has_read_success = true;
        play->success =
            json_is_true(value) || json_number_value(value) > 0 ? HR_SUCCESS_YES : HR_SUCCESS_NO;
    }
    // A server may set the member only on success, so its absence is no proof of a mistake.
    if (path && play->done && !rules->has_read_success) {
        rules->has_read_success = true;
        hr_error warning;
        hr_error_set(&warning, HR_BAD_INPUT,
                     "env.options.success is `%.200s`, which is missing and so counts as false",
                     path);
        hr_openenv_show(data, &warning);
        hr_log("env: %s", warning.message);
    }
}

static bool hear_step(hr_openenv_play *play, hr_openenv_rules *rules, const json_t *data,
                      hr_openenv_move *move) {
    const json_t *reward = json_object_get(data, "reward");
    if (reward && !json_is_null(reward) && !json_is_boolean(reward) && !json_is_number(reward))
        return hr_fail(&move->problem, "its reward is not a number, a boolean or null");
    rules->has_acted = true;
    play->reward += json_is_true(reward) ? 1 : json_number_value(reward);
    play->done = json_is_true(json_object_get(data, "done"));
    read_success(play, rules, data);
    hr_buf text = {0};
    bool found = (play->phase == HR_AWAIT_CALL ? hr_openenv_tool_text : hr_openenv_text)(
        &rules->settings, data, &text, &move->problem);
    rules->has_read_step |= found;
    move->fatal = !play->done && !rules->has_read_step;
    bool ok =
        (play->done && text.size == 0) || (found && tell_model(play, rules, &text, &move->problem));
    hr_buf_free(&text);
    return ok && go_on(play, rules, move);
}

// When an action's own validator refuses it, the package fails to write the error, and hangs up.
static bool is_failed_rejection(const json_t *data) {
    const char *message = hr_json_string_at(data, "message");
    return is_text(data, "code", "SESSION_ERROR") && message &&
           strstr(message, "Unable to serialize unknown type") && strstr(message, "Error'>");
}

static bool hear_rejection(hr_openenv_play *play, hr_openenv_rules *rules, const json_t *data,
                           const char *reason, hr_openenv_move *move) {
    bool shaped_by_us = play->phase == HR_AWAIT_STEP && rules->settings.format != HR_ACTION_JSON;
    if (shaped_by_us && !rules->has_acted && hr_openenv_blames_shape(data)) {
        move->fatal = true;
        return hr_reject(&move->problem,
                         "it refuses an action with the model's text at `%s`: %.600s. Mend "
                         "env.options.action or action_extra",
                         rules->settings.action, reason);
    }
    if (!rules->has_logged_rejection)
        hr_log("env: the OpenEnv server rejected an action; this and later reasons go back to the "
               "model: %.300s",
               reason);
    rules->has_logged_rejection = true;
    play->reward += rules->settings.rejected_reward;
    play->done = is_failed_rejection(data);
    hr_buf text = {0};
    hr_buf_printf(&text, "Error: %s", reason);
    bool ok = tell_model(play, rules, &text, &move->problem) && go_on(play, rules, move);
    hr_buf_free(&text);
    return ok;
}

static void hear_error(hr_openenv_play *play, hr_openenv_rules *rules, const json_t *data,
                       hr_openenv_move *move) {
    hr_buf reason = {0};
    hr_openenv_error_text(data, &reason);
    bool acting = play->phase == HR_AWAIT_STEP || play->phase == HR_AWAIT_CALL;
    if (acting && (!is_text(data, "code", "SESSION_ERROR") || is_failed_rejection(data)))
        hear_rejection(play, rules, data, hr_buf_text(&reason), move);
    else
        hr_error_set(&move->problem, HR_FAILURE, "%s failed: %.1000s",
                     acting                          ? "the session"
                     : play->phase == HR_AWAIT_TOOLS ? "list_tools"
                                                     : "the reset",
                     hr_buf_text(&reason));
    hr_buf_free(&reason);
}

void hr_openenv_play_hear(hr_openenv_play *play, hr_openenv_rules *rules, const json_t *message,
                          hr_openenv_move *move) {
    const json_t *data = json_object_get(message, "data");
    if (!json_is_object(data) ||
        !(is_text(message, "type", "error") || is_text(message, "type", "observation")))
        hr_error_set(&move->problem, HR_FAILURE,
                     "its reply is neither an observation nor an error");
    else if (is_text(message, "type", "error"))
        hear_error(play, rules, data, move);
    else if (play->phase == HR_AWAIT_RESET)
        hear_reset(play, rules, data, move);
    else if (play->phase != HR_AWAIT_TOOLS)
        hear_step(play, rules, data, move);
    else if (hr_openenv_tools(data, &play->tools, &move->problem))
        offer_opening(play, rules, move);
}
