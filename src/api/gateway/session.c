#include "api/gateway/session.h"

#include "env/reply.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

enum { MOST_WAITING_CALLS = 64 };

bool hr_gateway_make_secret(char secret[HR_GATEWAY_SECRET_SIZE + 1]) {
    unsigned char bytes[HR_GATEWAY_SECRET_SIZE / 2];
    if (getentropy(bytes, sizeof bytes) != 0)
        return false;
    for (size_t i = 0; i < sizeof bytes; i++)
        snprintf(secret + 2 * i, 3, "%02x", bytes[i]);
    return true;
}

hr_gateway_session *hr_gateway_session_new(const char *url, const hr_env_start *start,
                                           uv_async_t *wake) {
    hr_gateway_session *session = calloc(1, sizeof *session);
    if (session && hr_gateway_make_secret(session->secret)) {
        session->wake = wake;
        session->offer =
            json_pack("{s:s,s:s+++,s:s+++,s:o?,s:I,s:s}", "status", "episode", "base_url", url, "/",
                      session->secret, "/v1", "reward_url", url, "/", session->secret, "/v1/reward",
                      "task", json_deep_copy(start->task), "seed", (json_int_t)start->seed, "split",
                      start->split == HR_SPLIT_EVAL ? "eval" : "train");
    }
    if (session && session->offer)
        return session;
    free(session);
    return NULL;
}

// Those that wait for their turn, or with `all` every one.
static void refuse_calls(hr_gateway_session *session, bool all, const hr_api_problem *problem) {
    for (hr_gateway_call **link = &session->calls, *call; (call = *link);) {
        if (!all && !call->reply) {
            link = &call->next;
            continue;
        }
        session->refused |= call->exchange != NULL;
        *link = call->next;
        hr_gateway_call_free(call, problem);
    }
}

static bool tell_of_end(hr_api_problem *problem) {
    return hr_api_fail(problem, 410, "episode_ended",
                       "the episode has ended: it had its reward, it failed, or the run is over");
}

void hr_gateway_session_free(hr_gateway_session *session) {
    hr_api_problem ended = {0};
    tell_of_end(&ended);
    refuse_calls(session, true, &ended);
    json_decref(session->offer);
    json_decref(session->verdict);
    free(session);
}

// Calls whose clients left before their turn came.
static void drop_abandoned(hr_gateway_session *session) {
    for (hr_gateway_call **link = &session->calls, *call; (call = *link);) {
        if (call->reply && !call->exchange) {
            *link = call->next;
            hr_gateway_call_free(call, NULL);
        } else {
            link = &call->next;
        }
    }
}

// An equal request is a new draw, unless the first one's answer never reached its client. An answer
// that was lost after it was sent shows only in the header with which OpenAI's clients retry.
static hr_gateway_call *find_retried(const hr_gateway_session *session, const hr_exchange *exchange,
                                     uint64_t hash) {
    const char *count = hr_exchange_header(exchange, "X-Stainless-Retry-Count");
    hr_gateway_call *latest = NULL;
    for (hr_gateway_call *call = session->calls; call; call = call->next) {
        if (call->hash != hash)
            continue;
        if (!call->delivered && !call->exchange)
            return call;
        latest = call;
    }
    return latest && latest->delivered && count && strcmp(count, "0") != 0 ? latest : NULL;
}

static bool admit(hr_gateway_session *session, hr_api_problem *problem) {
    if (session->verdict)
        return tell_of_end(problem);
    if (session->limit.status) {
        session->refused = true;
        *problem = session->limit;
        return false;
    }
    int waiting = 0;
    for (const hr_gateway_call *call = session->calls; call; call = call->next)
        waiting += !call->answered;
    return waiting < MOST_WAITING_CALLS ||
           hr_api_fail(problem, 429, "rate_limit_exceeded",
                       "the episode has %d requests in progress; try again shortly", waiting);
}

bool hr_gateway_session_chat(hr_gateway_session *session, hr_exchange *exchange, const hr_buf *body,
                             const char **ignored, hr_api_problem *problem) {
    drop_abandoned(session);
    uint64_t hash = XXH3_64bits(hr_buf_text(body), body->size);
    hr_gateway_call *call = find_retried(session, exchange, hash), **link = &session->calls;
    if (!call) {
        if (!admit(session, problem) || !hr_gateway_call_read(&call, body, ignored, problem))
            return false;
        while (*link)
            link = &(*link)->next;
        *link = call;
        call->hash = hash;
        uv_async_send(session->wake);
    }
    hr_gateway_call_attach(call, exchange);
    return true;
}

static void conclude(hr_gateway_session *session, json_t *verdict) {
    if (session->verdict)
        json_decref(verdict);
    else
        session->verdict = verdict;
    uv_async_send(session->wake);
}

void hr_gateway_session_fail(hr_gateway_session *session, const char *reason) {
    conclude(session, json_pack("{s:o}", "failure", hr_json_text(reason, strlen(reason))));
}

static bool read_verdict(const hr_gateway_session *session, const json_t *posted, json_t **verdict,
                         hr_error *err) {
    json_t *error = json_object_get(posted, "error");
    if (error && !json_is_null(error) && !json_is_false(error)) {
        *verdict = json_pack("{s:O}", "error", error);
        return *verdict || hr_no_memory(err);
    }
    if (!json_object_get(posted, "reward"))
        return hr_reject(err, "\"reward\" is missing; post such as {\"reward\": 1.0}");
    if (!session->called)
        return hr_reject(err, "the model was never called; give the client the episode's base URL");
    // Without "done", an episode that a limit has ended counts as cut.
    *verdict = json_pack("{s:O,s:O*,s:O*,s:b}", "reward", json_object_get(posted, "reward"),
                         "success", json_object_get(posted, "success"), "rewards",
                         json_object_get(posted, "rewards"), "done", !session->refused);
    hr_env_reply checked;
    return *verdict ? hr_env_read_step_reply(*verdict, &checked, err) : hr_no_memory(err);
}

bool hr_gateway_session_reward(hr_gateway_session *session, const hr_buf *body,
                               hr_api_problem *problem) {
    if (session->verdict)
        return tell_of_end(problem);
    json_t *posted, *verdict = NULL;
    size_t room;
    bool ok = hr_gateway_parse(body, &posted, &room, problem) &&
              read_verdict(session, posted, &verdict, &problem->error);
    json_decref(posted);
    if (ok) {
        conclude(session, verdict);
        return true;
    }
    json_decref(verdict);
    hr_error reason = problem->error;
    hr_error_prefix(&reason, "the agent posted a bad reward");
    hr_gateway_session_fail(session, reason.message);
    return false;
}

json_t *hr_gateway_session_next(hr_gateway_session *session) {
    if (session->verdict)
        return json_incref(session->verdict);
    drop_abandoned(session);
    hr_gateway_call *call = session->calls;
    while (call && !call->reply)
        call = call->next;
    if (!call)
        return NULL;
    json_t *reply = call->reply;
    call->reply = NULL;
    session->sampling = call;
    session->called = true;
    return reply;
}

static void meet_limit(hr_gateway_session *session, bool no_room) {
    hr_api_problem *limit = &session->limit;
    if (no_room)
        hr_api_problem_set(limit, 400, "context_length_exceeded",
                           "the messages exceed the maximum context length, which has ended the "
                           "episode; post its reward, or raise rollout.max_length");
    else
        hr_api_problem_set(limit, 400, "context_length_exceeded",
                           "the episode has used up its calls or its maximum context length; post "
                           "its reward, or raise env.max_turns or rollout.max_length");
    snprintf(limit->param, sizeof limit->param, "messages");
    refuse_calls(session, no_room, limit);
}

bool hr_gateway_session_answer(hr_gateway_session *session, const hr_env_turn *turn) {
    hr_gateway_call *call = session->sampling;
    session->sampling = NULL;
    if (call && !turn->no_room && !hr_gateway_call_answer(call, turn))
        return false;
    if (turn->last)
        meet_limit(session, turn->no_room);
    return true;
}
