#include "api/gateway/hub.h"

#include "api/gateway/routes.h"
#include "base/clock.h"
#include "base/log.h"

#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { IDLE_WAIT_MS = 50, FAREWELL_MS = 1000, FAREWELL_STEP_MS = 10 };

// An actor's hub and an evaluation's stay within the usual 1,024 descriptors. Idle connections of
// a thousand agents would fill them, so none is kept.
static const hr_server_limits limits = {
    .connections = 320, .body_bytes = HR_GATEWAY_BODY_BYTES, .timeout = 30, .single_use = true};

static const double longest_tick_s = 0.5;

static pthread_mutex_t fixed_lock = PTHREAD_MUTEX_INITIALIZER;
static hr_gateway_hub *fixed_hubs;

void hr_gateway_hub_lock(hr_gateway_hub *hub) {
    pthread_mutex_lock(&hub->lock);
}

void hr_gateway_hub_unlock(hr_gateway_hub *hub, bool changed) {
    pthread_mutex_unlock(&hub->lock);
    if (changed)
        eventfd_write(hub->alarm, 1);
}

void hr_gateway_hub_add(hr_gateway_hub *hub, hr_gateway_session *session) {
    hr_gateway_session **link = &hub->sessions;
    while (*link)
        link = &(*link)->next;
    *link = session;
}

void hr_gateway_hub_remove(hr_gateway_hub *hub, hr_gateway_session *session) {
    hr_gateway_session **link = &hub->sessions;
    while (*link != session)
        link = &(*link)->next;
    *link = session->next;
    hr_gateway_session_free(session);
}

static void *serve(void *context) {
    hr_gateway_hub *hub = context;
    struct pollfd watched[] = {{hub->alarm, POLLIN, 0},
                               {hr_server_descriptor(hub->server), POLLIN, 0}};
    double ticked_at = hr_now();
    for (bool closing = false; !closing;) {
        eventfd_t rings;
        poll(watched, HR_COUNT(watched), IDLE_WAIT_MS);
        eventfd_read(hub->alarm, &rings);
        hr_gateway_hub_lock(hub);
        hr_server_poll(hub->server, 0);
        if (hr_gateway_answer_askers(hub))
            hr_server_poll(hub->server, 0);
        double now = hr_now();
        hub->clock += hr_server_is_full(hub->server) ? 0 : fmin(now - ticked_at, longest_tick_s);
        ticked_at = now;
        closing = hub->closing;
        hr_gateway_hub_unlock(hub, false);
    }
    return NULL;
}

static void destroy(hr_gateway_hub *hub) {
    if (hub->threaded) {
        hr_gateway_hub_lock(hub);
        hub->closing = true;
        hr_gateway_hub_unlock(hub, true);
        pthread_join(hub->thread, NULL);
    }
    hr_server_close(hub->server);
    hr_throttle_flush(&hub->refusal_log);
    if (hub->alarm >= 0)
        close(hub->alarm);
    pthread_mutex_destroy(&hub->lock);
    free(hub);
}

static bool listen_on(hr_gateway_hub *hub, hr_error *err) {
    hr_address address;
    hr_listener listener = {.fd = -1};
    bool ok = hr_address_parse(&address, "127.0.0.1", hub->port, err) &&
              (hr_listener_open(&listener, address, err) ||
               (hub->port && hr_fail(err, "cannot listen on %s; choose another env.agent.port",
                                     listener.url))) &&
              hr_server_open(&hub->server, &listener, limits, hr_gateway_routes(hub), err);
    snprintf(hub->url, sizeof hub->url, "%s", listener.url);
    hr_listener_close(&listener);
    return ok;
}

// Signals are for the threads that can act on them.
static bool start_thread(hr_gateway_hub *hub, hr_error *err) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    hub->threaded = pthread_create(&hub->thread, NULL, serve, hub) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return hub->threaded || hr_fail(err, "cannot start a thread");
}

static bool create(hr_gateway_hub **out, int port, bool asks, hr_error *err) {
    hr_gateway_hub *hub = malloc(sizeof *hub);
    if (!hub)
        return hr_no_memory(err);
    *hub = (hr_gateway_hub){.port = port,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .refusal_log = {.what = "refused requests of the agent", .burst = 3},
                            .alarm = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    char secret[HR_GATEWAY_SECRET_SIZE + 1] = "";
    bool ok = (hub->alarm >= 0 && (port || hr_gateway_make_secret(secret))) ||
              hr_fail_errno(err, "cannot start the gateway");
    if (asks)
        snprintf(hub->episodes_path, sizeof hub->episodes_path, "%s%s/episodes", port ? "" : "/",
                 secret);
    ok = ok && listen_on(hub, err) && start_thread(hub, err);
    if (ok)
        *out = hub;
    else
        destroy(hub);
    return ok;
}

static void mark_ended(hr_gateway_hub *hub) {
    hr_gateway_hub_lock(hub);
    hub->ended = true;
    hr_gateway_hub_unlock(hub, true);
}

static bool owes_farewell(hr_gateway_hub *hub) {
    hr_gateway_hub_lock(hub);
    bool owes = hub->asked && !hub->told_of_end;
    hr_gateway_hub_unlock(hub, false);
    return owes;
}

// A program that is between two requests gets a moment to hear of the end.
static void close_fixed_hubs(void) {
    for (hr_gateway_hub *hub = fixed_hubs; hub; hub = hub->next_fixed)
        mark_ended(hub);
    for (hr_gateway_hub *hub; (hub = fixed_hubs);) {
        for (int waited = 0; waited < FAREWELL_MS && owes_farewell(hub); waited += FAREWELL_STEP_MS)
            poll(NULL, 0, FAREWELL_STEP_MS);
        fixed_hubs = hub->next_fixed;
        destroy(hub);
    }
}

bool hr_gateway_hub_open(hr_gateway_hub **out, int port, bool asks, hr_error *err) {
    if (port == 0)
        return create(out, port, asks, err);
    pthread_mutex_lock(&fixed_lock);
    hr_gateway_hub *hub = fixed_hubs;
    while (hub && hub->port != port)
        hub = hub->next_fixed;
    if (!hub && create(&hub, port, true, err)) {
        if (!fixed_hubs)
            atexit(close_fixed_hubs);
        hub->next_fixed = fixed_hubs;
        fixed_hubs = hub;
        hr_log("env: your agent gets episodes from POST %s%s", hub->url, hub->episodes_path);
    }
    pthread_mutex_unlock(&fixed_lock);
    *out = hub;
    return hub;
}

void hr_gateway_hub_end(hr_gateway_hub *hub) {
    if (hub && hub->port == 0)
        mark_ended(hub);
}

void hr_gateway_hub_close(hr_gateway_hub *hub) {
    if (hub && hub->port == 0)
        destroy(hub);
}
