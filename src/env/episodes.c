#include "env/episodes.h"

#include "env/reply.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

hr_env_episode *hr_env_episodes_add(hr_env_episodes *episodes, int64_t id) {
    if (!hr_grow(&episodes->items, &episodes->capacity, episodes->count + 1,
                 sizeof *episodes->items))
        return NULL;
    hr_env_episode *episode = &episodes->items[episodes->count++];
    *episode = (hr_env_episode){.id = id};
    return episode;
}

void hr_env_episodes_remove(hr_env_episodes *episodes, hr_env_episode *episode) {
    json_decref(episode->owner);
    *episode = episodes->items[--episodes->count];
}

hr_env_episode *hr_env_episodes_find(const hr_env_episodes *episodes, int64_t id) {
    for (size_t i = 0; i < episodes->count; i++)
        if (episodes->items[i].id == id)
            return &episodes->items[i];
    return NULL;
}

hr_env_episode *hr_env_episodes_answered(const hr_env_episodes *episodes) {
    hr_env_episode *oldest = NULL;
    for (size_t i = 0; i < episodes->count; i++) {
        hr_env_episode *episode = &episodes->items[i];
        if (episode->reply.outcome != HR_ENV_NOTHING &&
            (!oldest || episode->answer_number < oldest->answer_number))
            oldest = episode;
    }
    return oldest;
}

static void hold(hr_env_episodes *episodes, hr_env_episode *episode, hr_env_reply reply,
                 json_t *owner) {
    json_decref(episode->owner);
    episode->owner = owner;
    episode->reply = reply;
    episode->reply.id = episode->id;
    episode->answer_number = episodes->answers++;
    episode->waiting = false;
}

void hr_env_episodes_fail(hr_env_episodes *episodes, hr_env_episode *episode, const char *format,
                          ...) {
    if (episode->reply.outcome == HR_ENV_FAILED || episode->reply.done)
        return;
    char text[HR_ENV_REASON_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    json_t *reason = hr_json_text(text, strlen(text));
    hr_env_reply reply = {.outcome = HR_ENV_FAILED,
                          .reason = reason ? json_string_value(reason) : "out of memory"};
    hold(episodes, episode, reply, reason);
}

static void fail_with_error(hr_env_episodes *episodes, hr_env_episode *episode,
                            const json_t *error) {
    hr_buf text = {0};
    if (json_is_string(error))
        hr_buf_puts(&text, json_string_value(error));
    else
        hr_json_append(&text, error);
    // A long error is most often a traceback, which gives the cause last.
    const size_t room = HR_ENV_REASON_SIZE - 100;
    size_t skipped = text.size > room ? text.size - room : 0;
    episode->refused = episode->waiting && !episode->stepped;
    hr_env_episodes_fail(episodes, episode, "the environment reported an error: %s%s",
                         skipped ? "..." : "", hr_buf_text(&text) + skipped);
    hr_buf_free(&text);
}

void hr_env_episodes_abort(hr_env_episodes *episodes, const hr_error *why) {
    if (episodes->fatal.status == HR_OK)
        episodes->fatal = *why;
}

static void abort_with_error(hr_env_episodes *episodes, const json_t *error) {
    hr_error why;
    hr_error_set(&why, HR_BAD_INPUT, "%s",
                 json_is_string(error) ? json_string_value(error) : "the environment gave up");
    hr_env_episodes_abort(episodes, &why);
}

void hr_env_episodes_relay(hr_env_episodes *episodes, hr_env_episode *episode,
                           const hr_env_reply *reply) {
    if (reply->outcome == HR_ENV_FAILED)
        hr_env_episodes_fail(episodes, episode, "%s", reply->reason);
    else
        hr_env_episodes_answer(episodes, episode, reply->object);
}

bool hr_env_episodes_answer(hr_env_episodes *episodes, hr_env_episode *episode, json_t *object) {
    const json_t *error = json_object_get(object, "error");
    if (error && !json_is_null(error) && !json_is_false(error)) {
        if (json_is_true(json_object_get(object, "fatal")))
            abort_with_error(episodes, error);
        fail_with_error(episodes, episode, error);
        return true;
    }
    if (!episode->waiting) {
        hr_env_episodes_fail(episodes, episode, "the environment answered one request twice");
        return false;
    }
    hr_env_reply reply;
    hr_error problem;
    if (!(episode->stepped ? hr_env_read_step_reply(object, &reply, &problem)
                           : hr_env_read_reset_reply(object, &reply, &problem))) {
        hr_env_episodes_fail(episodes, episode, "bad reply to a %s: %s",
                             episode->stepped ? "step" : "reset", problem.message);
        return false;
    }
    reply.object = object;
    reply.cut = episode->last && !reply.done;
    reply.done |= episode->last;
    hold(episodes, episode, reply, json_incref(object));
    return true;
}
