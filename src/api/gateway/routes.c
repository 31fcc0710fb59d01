#include "api/gateway/routes.h"

#include "api/access.h"
#include "api/jobs.h"
#include "api/reply.h"
#include "base/clock.h"
#include "base/log.h"

#include <openssl/crypto.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <xxhash.h>

// Below the timeouts that HTTP clients have by default, of which httpx's 5 s is the shortest.
static const double longest_ask_s = 3;

typedef enum { CHAT, REWARD, EPISODE, MODELS, ONE_MODEL, ASK } route;

// After the episode's secret.
static const struct {
    const char *method, *path;
} routes[] = {
    [CHAT] = {"POST", "/v1/chat/completions"},
    [REWARD] = {"POST", "/v1/reward"},
    [EPISODE] = {"GET", "/v1/episode"},
    [MODELS] = {"GET", "/v1/models"},
    [ONE_MODEL] = {"GET", "/v1/models/"}, // and any name
    [ASK] = {"POST", NULL},
};

typedef struct {
    route route;
    hr_gateway_session *session; // NULL for ASK
    const char *rest;            // of the path
} target;

static bool starts_with_secret(const char *text, const char *secret) {
    return strlen(text) >= strlen(secret) && CRYPTO_memcmp(text, secret, strlen(secret)) == 0;
}

static bool find_in_episode(const hr_gateway_hub *hub, const char *path, target *found,
                            hr_api_problem *problem) {
    hr_gateway_session *session = *path ? hub->sessions : NULL;
    while (session && !starts_with_secret(path + 1, session->secret))
        session = session->next;
    if (!session)
        return hr_api_fail(problem, 404, "episode_ended",
                           "no episode is at this URL; it has ended, or the URL is wrong");
    const char *rest = path + 1 + HR_GATEWAY_SECRET_SIZE;
    for (route each = CHAT; each < ASK; each++) {
        size_t length = strlen(routes[each].path);
        if (strncmp(rest, routes[each].path, length) == 0 && (each == ONE_MODEL || !rest[length])) {
            *found = (target){each, session, rest + length};
            return true;
        }
    }
    return hr_api_fail(problem, 404, "unknown_url",
                       "an episode has nothing at %.200s; the model is at /v1/chat/completions",
                       rest);
}

static bool find_target(const hr_gateway_hub *hub, const hr_exchange *exchange, target *found,
                        hr_api_problem *problem) {
    const char *path = hr_exchange_path(exchange);
    *found = (target){.route = ASK};
    bool asks = *path && strlen(path) == strlen(hub->episodes_path) &&
                starts_with_secret(path, hub->episodes_path);
    if (!asks && !find_in_episode(hub, path, found, problem))
        return false;
    const char *method = routes[found->route].method;
    return strcmp(hr_exchange_method(exchange), method) == 0 ||
           hr_api_fail(problem, 405, "method_not_allowed", "this URL takes only %s", method);
}

// An agent may swallow the error, and the user would then see only poor rewards.
static void send_problem(hr_gateway_hub *hub, hr_exchange *exchange,
                         const hr_api_problem *problem) {
    const char *message = problem->error.message;
    bool routine =
        problem->status == 429 || (problem->code && strcmp(problem->code, "episode_ended") == 0);
    uint64_t hash = XXH3_64bits(message, strlen(message));
    if (!routine && hash != hub->logged_refusal && hr_throttle_admit(&hub->refusal_log)) {
        hub->logged_refusal = hash;
        hr_log("env: a request of the agent was refused: %s", message);
    }
    hr_api_send_problem(exchange, problem);
}

static void screen(void *hub, hr_exchange *exchange) {
    hr_api_problem problem = {0};
    target found;
    if (!hr_api_admit(exchange, NULL, &problem))
        hr_api_problem_set(&problem, 403, "not_local",
                           "only programs that address 127.0.0.1 or localhost are served");
    else if (find_target(hub, exchange, &found, &problem))
        return;
    send_problem(hub, exchange, &problem);
}

static void refuse(void *hub, hr_exchange *exchange, int status) {
    hr_api_problem problem = {0};
    if (status == 413)
        hr_api_problem_set(&problem, status, "request_too_large",
                           "the request's body is over %d bytes; shorten it",
                           HR_GATEWAY_BODY_BYTES);
    else
        hr_api_problem_set(&problem, status, "rate_limit_exceeded",
                           "too many requests are in progress; try again shortly");
    send_problem(hub, exchange, &problem);
}

static void send_json(hr_exchange *exchange, const json_t *value) {
    hr_buf body = {0};
    hr_json_append(&body, value);
    hr_exchange_reply(exchange, 200, "application/json", &body);
}

static void send_text(hr_exchange *exchange, int status, const char *text) {
    hr_buf body = {0};
    hr_buf_puts(&body, text);
    hr_exchange_reply(exchange, status, "application/json", &body);
}

static void ask(hr_gateway_hub *hub, hr_exchange *exchange) {
    hub->asked = true;
    for (int i = 0; i < HR_GATEWAY_ASKERS; i++) {
        if (!hub->askers[i].exchange) {
            hub->askers[i].exchange = exchange;
            hub->askers[i].since = hr_now();
            hr_exchange_hold(exchange, &hub->askers[i].exchange);
            eventfd_write(hub->alarm, 1);
            return;
        }
    }
    send_text(exchange, 200, "{\"status\":\"wait\"}");
}

bool hr_gateway_answer_askers(hr_gateway_hub *hub) {
    hr_gateway_session *session = hub->sessions;
    bool answered = false;
    for (int i = 0; i < HR_GATEWAY_ASKERS; i++) {
        hr_exchange *exchange = hub->askers[i].exchange;
        if (!exchange)
            continue;
        while (session && (session->taken || session->verdict))
            session = session->next;
        if (hub->ended) {
            hub->told_of_end = true;
            send_text(exchange, 200, "{\"status\":\"finished\"}");
        } else if (session) {
            session->taken = true;
            session->idle_since = hub->clock;
            send_json(exchange, session->offer);
        } else if (hr_now() - hub->askers[i].since > longest_ask_s) {
            send_text(exchange, 200, "{\"status\":\"wait\"}");
        } else {
            continue;
        }
        hub->askers[i].exchange = NULL;
        answered = true;
    }
    return answered;
}

static bool chat(hr_gateway_session *session, hr_exchange *exchange, const hr_buf *body,
                 hr_api_problem *problem) {
    static atomic_bool said;
    const char *ignored = NULL;
    bool ok = hr_gateway_session_chat(session, exchange, body, &ignored, problem);
    if (ignored && !atomic_exchange(&said, true))
        hr_log("env: the agent's `%s` and other parameters of sampling are ignored; "
               "rollout.temperature and eval.temperature apply",
               ignored);
    return ok;
}

static bool perform(hr_gateway_hub *hub, const target *found, hr_exchange *exchange,
                    const hr_buf *body, hr_api_problem *problem) {
    if (found->route == CHAT)
        return chat(found->session, exchange, body, problem);
    if (found->route == REWARD && !hr_gateway_session_reward(found->session, body, problem))
        return false;
    if (found->route == REWARD) {
        send_text(exchange, 200, "{}");
    } else if (found->route == ASK) {
        ask(hub, exchange);
    } else if (found->route == EPISODE) {
        send_json(exchange, found->session->offer);
    } else {
        hr_api_model model = {.name = found->route == MODELS ? "policy" : found->rest};
        hr_buf text = {0};
        hr_api_append_models(&text, &model, (int64_t)hr_wall_time(), found->route == MODELS);
        hr_exchange_reply(exchange, 200, "application/json", &text);
    }
    return true;
}

// The episode may have ended since the head was screened.
static void answer(void *hub, hr_exchange *exchange, const hr_buf *body) {
    hr_api_problem problem = {0};
    target found;
    if (!find_target(hub, exchange, &found, &problem) ||
        !perform(hub, &found, exchange, body, &problem))
        send_problem(hub, exchange, &problem);
}

// The owner of a held exchange is the place where it is kept.
static void lose(void *hub, void *owner) {
    (void)hub;
    *(hr_exchange **)owner = NULL;
}

hr_server_handlers hr_gateway_routes(hr_gateway_hub *hub) {
    return (hr_server_handlers){hub, screen, refuse, answer, lose};
}
