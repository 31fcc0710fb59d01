// The kind of environment that env.openenv names.
#include "base/bounded.h"
#include "env/kind.h"
#include "env/openenv/action.h"
#include "env/openenv/client.h"
#include "env/openenv/play.h"

#include <stdlib.h>

typedef struct {
    hr_env_episodes *episodes;
    hr_openenv_client *client;
    hr_openenv_rules rules;
    json_t *options, *schema; // what the settings point into
} openenv;

typedef struct {
    int64_t id;
    hr_openenv_session *session;
    hr_openenv_play play;
} live_episode;

static bool open_kind(void **out, const hr_env_config *config, hr_env_episodes *episodes,
                      hr_error *err) {
    openenv *self = *out = calloc(1, sizeof *self);
    if (!self || (config->options && !(self->options = json_deep_copy(config->options))))
        return hr_no_memory(err);
    self->episodes = episodes;
    self->rules.max_output = config->max_output;
    hr_openenv_settings *settings = &self->rules.settings;
    if (!hr_openenv_settings_read(settings, self->options, err) ||
        !hr_prompt_open(&self->rules.prompt, &settings->prompt, err))
        return false;
    hr_openenv_link link = {.url = config->openenv,
                            .token = settings->token,
                            .timeout = config->timeout,
                            .connections = (int)settings->connections,
                            .wants_schema = hr_openenv_needs_schema(settings)};
    return hr_openenv_client_open(&self->client, &link, err);
}

static void close_kind(void *context) {
    openenv *self = context;
    hr_openenv_client_close(self->client);
    hr_prompt_close(self->rules.prompt);
    json_decref(self->options);
    json_decref(self->schema);
    free(self);
}

// Takes over the request.
static bool write_request(json_t *request, hr_buf *text) {
    if (request)
        hr_json_append(text, request);
    json_decref(request);
    if (text->failed)
        hr_buf_free(text);
    return text->size > 0;
}

static bool reset(void *context, hr_env_episode *episode, const hr_env_start *start) {
    openenv *self = context;
    live_episode *live = episode->state = calloc(1, sizeof *live);
    if (!live)
        return false;
    live->id = episode->id;
    live->play.row = json_incref((json_t *)start->task);
    hr_buf text = {0};
    if (write_request(hr_openenv_reset_request(&self->rules.settings, start), &text))
        live->session = hr_openenv_session_start(self->client, live, &text);
    return live->session;
}

static void end_session(live_episode *live) {
    if (live->session)
        hr_openenv_session_end(live->session);
    live->session = NULL;
}

static void release(void *context, hr_env_episode *episode) {
    (void)context;
    live_episode *live = episode->state;
    end_session(live);
    hr_openenv_play_free(&live->play);
    free(live);
}

static void fail(const openenv *self, hr_env_episode *episode, const hr_error *why, bool fatal) {
    if (fatal)
        hr_env_episodes_abort(self->episodes, why);
    hr_env_episodes_fail(self->episodes, episode, "%s", why->message);
    end_session(episode->state);
}

static void make_move(const openenv *self, hr_env_episode *episode, hr_openenv_move *move) {
    live_episode *live = episode->state;
    hr_buf text = {0};
    if (move->reply) {
        hr_env_episodes_answer(self->episodes, episode, move->reply);
        json_decref(move->reply);
        if (episode->reply.outcome == HR_ENV_FAILED || episode->reply.done)
            end_session(live);
    } else if (!move->request) {
        hr_error_prefix(&move->problem, "the OpenEnv server %s",
                        hr_openenv_client_name(self->client));
        fail(self, episode, &move->problem, move->fatal);
    } else if (write_request(move->request, &text)) {
        hr_openenv_session_ask(live->session, &text);
    } else {
        fail(self, episode, &(hr_error){.status = HR_FAILURE, .message = "out of memory"}, false);
    }
}

static bool step(void *context, hr_env_episode *episode, const hr_env_turn *turn) {
    openenv *self = context;
    live_episode *live = episode->state;
    hr_openenv_move move = {0};
    hr_openenv_play_turn(&live->play, &self->rules, turn->message, &move);
    make_move(self, episode, &move);
    return true;
}

static bool settle_action(openenv *self, hr_error *err) {
    if (!hr_openenv_needs_schema(&self->rules.settings))
        return true;
    json_decref(self->schema);
    self->schema = hr_openenv_client_schema(self->client);
    return hr_openenv_apply_schema(&self->rules.settings, self->schema, err);
}

static bool parse_reply(const hr_buf *text, json_t **message, hr_error *err) {
    if (!hr_json_check_bounded(text->data, text->size, HR_MAX_PARSED_REPLY_MIB, err))
        return hr_fail(err, "its reply is %s", err->message);
    return hr_json_parse(text->data, text->size, message, err) ||
           hr_fail_in(err, "its reply is not JSON");
}

static void take_reply(openenv *self, hr_env_episode *episode, const hr_buf *text) {
    live_episode *live = episode->state;
    hr_openenv_move move = {0};
    json_t *message = NULL;
    move.fatal = !settle_action(self, &move.problem);
    if (!move.fatal && parse_reply(text, &message, &move.problem))
        hr_openenv_play_hear(&live->play, &self->rules, message, &move);
    json_decref(message);
    make_move(self, episode, &move);
}

static void take_news(openenv *self, const hr_openenv_news *news) {
    const live_episode *live = news->owner;
    hr_env_episode *episode = hr_env_episodes_find(self->episodes, live->id);
    if (news->outcome == HR_OPENENV_REPLY) {
        take_reply(self, episode, &news->text);
        return;
    }
    bool wrong = news->outcome == HR_OPENENV_WRONG_SERVER;
    hr_error why;
    hr_error_set(&why, wrong ? HR_BAD_INPUT : HR_FAILURE, "%s", hr_buf_text(&news->text));
    episode->timed_out = news->outcome == HR_OPENENV_LATE;
    fail(self, episode, &why, wrong || news->outcome == HR_OPENENV_NEVER_SERVED);
}

static void wait_for_news(void *context, double seconds) {
    openenv *self = context;
    hr_openenv_news news = hr_openenv_client_news(self->client, seconds);
    for (; news.outcome != HR_OPENENV_NO_NEWS; news = hr_openenv_client_news(self->client, 0)) {
        take_news(self, &news);
        hr_buf_free(&news.text);
    }
}

const hr_env_kind hr_env_openenv_kind = {
    .open = open_kind,
    .close = close_kind,
    .reset = reset,
    .step = step,
    .release = release,
    .wait = wait_for_news,
};
