#include "env/openenv/carrier.h"

#include "base/clock.h"
#include "base/log.h"

#include <math.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { HANG_UP_LIMIT = 5, REFUSAL_SIZE = 4096 };

static const double longest_turn_s = 0.1, connecting_s = 15, leaving_s = 2, warning_interval_s = 60;

static const char *name_of(const hr_carrier *carrier) {
    return carrier->endpoint.name.text;
}

static void disconnect(hr_openenv_session *session, hr_session_state state) {
    if (session->socket)
        hr_websocket_drop(session->socket);
    session->socket = NULL;
    session->state = state;
}

HR_PRINTF(3)
static void fail(hr_openenv_session *session, hr_openenv_outcome outcome, const char *format, ...) {
    char text[600];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    disconnect(session, HR_SESSION_OVER);
    session->news.outcome = outcome;
    hr_buf_free(&session->news.text);
    hr_buf_printf(&session->news.text, "the OpenEnv server %s %s", name_of(session->carrier), text);
    pthread_cond_broadcast(&session->carrier->has_news);
}

static hr_places_in_use count_connections(const hr_carrier *carrier) {
    hr_places_in_use used = {0};
    for (const hr_openenv_session *session = carrier->sessions; session; session = session->next) {
        used.all += session->socket != NULL;
        used.connecting += session->state == HR_SESSION_CONNECTING;
    }
    return used;
}

// Episodes may queue for as long as any of ours has a place.
static void lose_patience(hr_carrier *carrier, const char *trouble, const char *why, double now) {
    hr_places_in_use used = count_connections(carrier);
    if (used.all > used.connecting)
        return;
    if (carrier->trouble_since == 0)
        carrier->trouble_since = now;
    if (now - carrier->trouble_since > fmin(1, carrier->timeout / 2) &&
        (carrier->warned_at == 0 || now - carrier->warned_at > warning_interval_s)) {
        carrier->warned_at = now;
        hr_log("env: the OpenEnv server %s is %s: %s; trying again", name_of(carrier), trouble,
               why);
    }
    for (hr_openenv_session *session = carrier->sessions; session; session = session->next)
        if (session->state == HR_SESSION_QUEUED &&
            now - fmax(carrier->trouble_since, session->queued_at) >= carrier->timeout)
            fail(session, carrier->has_served ? HR_OPENENV_LATE : HR_OPENENV_NEVER_SERVED,
                 "was %s for %g s (env.timeout): %s", trouble, carrier->timeout, why);
}

static void meet_silence(hr_openenv_session *session, const hr_error *why, double now) {
    hr_carrier *carrier = session->carrier;
    bool accepted = session->state == HR_SESSION_KNOCKING;
    if (accepted && (why->status == HR_BAD_INPUT || ++session->hang_ups == HANG_UP_LIMIT)) {
        fail(session, HR_OPENENV_LOST, "did not answer the reset: %s", why->message);
        return;
    }
    if (why->status == HR_BAD_INPUT && !carrier->has_served) {
        fail(session, HR_OPENENV_WRONG_SERVER,
             "cannot be used: %s. Check env.openenv, and env.options.token_env if it is private",
             why->message);
        return;
    }
    disconnect(session, HR_SESSION_QUEUED);
    hr_places_down(&carrier->places, now);
    lose_patience(carrier, "down", why->message, now);
}

static void advise_once(const hr_carrier *carrier) {
    static atomic_flag said = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&said))
        hr_log("env: the OpenEnv server %s admits %d at a time, so episodes queue. To go faster, "
               "give its create_app a larger max_concurrent_envs, and set "
               "SUPPORTS_CONCURRENT_SESSIONS = True on its environment",
               name_of(carrier), carrier->places.capacity);
}

static bool meet_refusal(hr_openenv_session *session, const hr_buf *reply, double now) {
    hr_carrier *carrier = session->carrier;
    json_t *message =
        reply->size < REFUSAL_SIZE ? json_loadb(reply->data, reply->size, 0, NULL) : NULL;
    const json_t *data = json_object_get(message, "data");
    const char *code = hr_json_string_at(data, "code");
    bool refused = code && strcmp(code, "CAPACITY_REACHED") == 0;
    double stated = fmin(json_number_value(json_object_get(data, "max_sessions")), 1e6);
    json_decref(message);
    if (!refused)
        return false;
    disconnect(session, HR_SESSION_QUEUED);
    hr_places_full(&carrier->places, stated >= 1 ? (int)stated : count_connections(carrier).all,
                   now);
    advise_once(carrier);
    lose_patience(carrier, "full",
                  "CAPACITY_REACHED, as other clients or steps that hang hold all its places", now);
    return true;
}

static void send_request(hr_openenv_session *session, hr_session_state state, double now) {
    hr_websocket_send(session->socket, session->request.data, session->request.size);
    session->state = state;
    session->asked_at = now;
    session->deadline = now + session->carrier->timeout;
}

// A server that works through its requests in order is not late for those still in line.
static void extend_later_requests(const hr_openenv_session *answered, double now) {
    const hr_carrier *carrier = answered->carrier;
    for (hr_openenv_session *session = carrier->sessions; session; session = session->next)
        if ((session->state == HR_SESSION_KNOCKING || session->state == HR_SESSION_ASKING) &&
            session->asked_at >= answered->asked_at)
            session->deadline = now + carrier->timeout;
}

static void take_reply(hr_openenv_session *session, hr_buf *reply, double now) {
    hr_carrier *carrier = session->carrier;
    if (session->state == HR_SESSION_KNOCKING) {
        if (meet_refusal(session, reply, now))
            return;
        hr_places_admitted(&carrier->places, session->probe);
        carrier->has_served = true;
    }
    carrier->trouble_since = 0;
    session->state = HR_SESSION_IDLE;
    extend_later_requests(session, now);
    hr_buf_free(&session->request);
    session->news.outcome = HR_OPENENV_REPLY;
    session->news.text = *reply;
    *reply = (hr_buf){0};
    pthread_cond_broadcast(&carrier->has_news);
}

static void tend_connecting(hr_openenv_session *session, double now) {
    static const hr_error slow = {.status = HR_FAILURE,
                                  .message = "it does not take the connection"};
    const hr_error *ending = hr_websocket_ending(session->socket);
    if (hr_websocket_was_accepted(session->socket)) {
        session->carrier->places.reached = true;
        send_request(session, HR_SESSION_KNOCKING, now);
    } else if (ending || now > session->deadline) {
        meet_silence(session, ending ? ending : &slow, now);
    }
}

static void tend_request(hr_openenv_session *session, double now) {
    hr_carrier *carrier = session->carrier;
    const hr_error *ending = hr_websocket_ending(session->socket);
    hr_buf reply = {0};
    if (hr_websocket_receive(session->socket, &reply)) {
        take_reply(session, &reply, now);
    } else if (ending && session->state == HR_SESSION_KNOCKING) {
        meet_silence(session, ending, now);
    } else if (ending) {
        fail(session, HR_OPENENV_LOST, "did not answer a step: %s", ending->message);
    } else if (now > session->deadline) {
        fail(session, HR_OPENENV_LATE, "did not answer a %s within %g s (env.timeout)",
             session->state == HR_SESSION_KNOCKING ? "reset" : "step", carrier->timeout);
        lose_patience(carrier, "slow", "it does not answer", now);
    }
    hr_buf_free(&reply);
}

static void discard_messages(const hr_openenv_session *session) {
    hr_buf unasked = {0};
    while (hr_websocket_receive(session->socket, &unasked))
        hr_buf_free(&unasked);
}

static void tend_idle(hr_openenv_session *session, double now) {
    discard_messages(session);
    const hr_error *ending = hr_websocket_ending(session->socket);
    // A last reply may come with the end of the connection, and has to be read first.
    if (ending && session->news.outcome == HR_OPENENV_NO_NEWS)
        fail(session, HR_OPENENV_LOST, "dropped an episode: %s", ending->message);
    else if (session->request.size)
        send_request(session, HR_SESSION_ASKING, now);
}

static void leave(hr_openenv_session *session, double now) {
    static const char goodbye[] = "{\"type\":\"close\"}";
    if (!session->socket || !hr_websocket_was_accepted(session->socket)) {
        disconnect(session, HR_SESSION_OVER);
        return;
    }
    if (session->state != HR_SESSION_LEAVING) {
        hr_websocket_send(session->socket, goodbye, strlen(goodbye));
        session->state = HR_SESSION_LEAVING;
        session->deadline = now + leaving_s;
    }
    discard_messages(session);
    if (hr_websocket_ending(session->socket) || now > session->deadline) {
        disconnect(session, HR_SESSION_OVER);
        hr_places_freed(&session->carrier->places, now);
    }
}

static void tend(hr_openenv_session *session, double now) {
    if (!session->client) {
        leave(session, now);
        return;
    }
    if (session->state == HR_SESSION_CONNECTING)
        tend_connecting(session, now);
    if (session->state == HR_SESSION_KNOCKING || session->state == HR_SESSION_ASKING)
        tend_request(session, now);
    if (session->state == HR_SESSION_IDLE)
        tend_idle(session, now);
}

static void tend_sessions(hr_carrier *carrier, double now) {
    for (hr_openenv_session **link = &carrier->sessions, *session; (session = *link);) {
        tend(session, now);
        if (session->client || session->state != HR_SESSION_OVER) {
            link = &session->next;
            continue;
        }
        *link = session->next;
        hr_buf_free(&session->request);
        hr_buf_free(&session->news.text);
        free(session);
    }
}

static hr_openenv_session *next_in_line(const hr_carrier *carrier) {
    hr_openenv_session *session = carrier->sessions;
    while (session && session->state != HR_SESSION_QUEUED)
        session = session->next;
    return session;
}

// Gives the time at which to try again.
static double start_connections(hr_carrier *carrier, double now) {
    hr_places_in_use used = count_connections(carrier);
    for (hr_openenv_session *session; (session = next_in_line(carrier));) {
        double next_try = hr_places_next_try(&carrier->places, used);
        if (next_try > now)
            return next_try;
        session->socket = hr_websocket_connect(carrier->sockets, &carrier->endpoint.socket);
        if (!session->socket) {
            fail(session, HR_OPENENV_LOST, "was not asked, for lack of memory");
            continue;
        }
        session->probe = hr_places_try(&carrier->places, used, now);
        session->state = HR_SESSION_CONNECTING;
        session->deadline = now + fmin(carrier->timeout, connecting_s);
        used.all++;
        used.connecting++;
    }
    return INFINITY;
}

// It is fetched once the server is known to be up, and before any reply that needs it.
static void seek_schema(hr_carrier *carrier) {
    if (!carrier->wants_schema || carrier->sought_schema)
        return;
    for (const hr_openenv_session *session = carrier->sessions; session; session = session->next)
        carrier->sought_schema |= session->socket && hr_websocket_was_accepted(session->socket);
    if (!carrier->sought_schema)
        return;
    pthread_mutex_unlock(&carrier->lock);
    json_t *schema = hr_openenv_endpoint_schema(&carrier->endpoint);
    pthread_mutex_lock(&carrier->lock);
    carrier->schema = schema;
}

void *hr_carrier_run(void *argument) {
    hr_carrier *carrier = argument;
    double wake_at = 0;
    for (bool running = true; running;) {
        hr_websockets_turn(carrier->sockets, fmin(wake_at - hr_now(), longest_turn_s));
        pthread_mutex_lock(&carrier->lock);
        seek_schema(carrier);
        double now = hr_now();
        tend_sessions(carrier, now);
        wake_at = start_connections(carrier, now);
        running = !carrier->stopping || carrier->sessions;
        pthread_mutex_unlock(&carrier->lock);
    }
    return NULL;
}
