#include "env/openenv/client.h"

#include "base/clock.h"
#include "env/openenv/carrier.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>

static pthread_mutex_t carriers_lock = PTHREAD_MUTEX_INITIALIZER;
static hr_carrier *carriers;

// Half of the descriptors are left to the rest of the process.
static int affordable(int connections) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur / 2 < (rlim_t)connections)
        return (int)(limit.rlim_cur / 2);
    return connections;
}

static void free_carrier(hr_carrier *carrier) {
    hr_websockets_close(carrier->sockets);
    hr_openenv_endpoint_free(&carrier->endpoint);
    json_decref(carrier->schema);
    pthread_cond_destroy(&carrier->has_news);
    pthread_mutex_destroy(&carrier->lock);
    free(carrier);
}

static bool prepare_carrier(hr_carrier *carrier, const hr_openenv_link *link, hr_error *err) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&carrier->has_news, &attributes);
    pthread_condattr_destroy(&attributes);
    pthread_mutex_init(&carrier->lock, NULL);
    carrier->timeout = link->timeout;
    carrier->places = (hr_places){.most = affordable(link->connections), .patience = link->timeout};
    return hr_openenv_endpoint_read(&carrier->endpoint, link->url, link->token, err);
}

static hr_carrier *find_twin(const hr_carrier *wanted) {
    hr_carrier *carrier = carriers;
    while (carrier &&
           !(hr_openenv_endpoint_equal(&carrier->endpoint, &wanted->endpoint) &&
             carrier->timeout == wanted->timeout && carrier->places.most == wanted->places.most))
        carrier = carrier->next;
    return carrier;
}

static bool start_carrier(hr_carrier *carrier, hr_error *err) {
    if (!hr_websockets_open(&carrier->sockets, err))
        return false;
    if (pthread_create(&carrier->thread, NULL, hr_carrier_run, carrier) != 0)
        return hr_fail(err, "cannot start a thread for the OpenEnv server");
    carrier->next = carriers;
    carriers = carrier;
    return true;
}

static hr_carrier *join_carrier(const hr_openenv_link *link, hr_error *err) {
    hr_carrier *fresh = calloc(1, sizeof *fresh), *carrier = NULL;
    if (!fresh) {
        (void)hr_no_memory(err);
        return NULL;
    }
    pthread_mutex_lock(&carriers_lock);
    if (prepare_carrier(fresh, link, err) && !(carrier = find_twin(fresh)) &&
        start_carrier(fresh, err))
        carrier = fresh;
    if (carrier)
        carrier->clients++;
    pthread_mutex_unlock(&carriers_lock);
    if (carrier != fresh)
        free_carrier(fresh);
    return carrier;
}

bool hr_openenv_client_open(hr_openenv_client **out, const hr_openenv_link *link, hr_error *err) {
    hr_openenv_client *client = calloc(1, sizeof *client);
    if (!client)
        return hr_no_memory(err);
    hr_carrier *carrier = client->carrier = join_carrier(link, err);
    if (!carrier) {
        free(client);
        return false;
    }
    pthread_mutex_lock(&carrier->lock);
    carrier->wants_schema |= link->wants_schema;
    pthread_mutex_unlock(&carrier->lock);
    *out = client;
    return true;
}

static void unlock_and_wake(hr_carrier *carrier) {
    pthread_mutex_unlock(&carrier->lock);
    hr_websockets_wake(carrier->sockets);
}

void hr_openenv_client_close(hr_openenv_client *client) {
    if (!client)
        return;
    hr_carrier *carrier = client->carrier;
    free(client);
    pthread_mutex_lock(&carriers_lock);
    bool last = --carrier->clients == 0;
    hr_carrier **link = &carriers;
    while (*link != carrier)
        link = &(*link)->next;
    if (last)
        *link = carrier->next;
    pthread_mutex_unlock(&carriers_lock);
    if (!last)
        return;
    pthread_mutex_lock(&carrier->lock);
    carrier->stopping = true;
    unlock_and_wake(carrier);
    pthread_join(carrier->thread, NULL);
    free_carrier(carrier);
}

const char *hr_openenv_client_name(const hr_openenv_client *client) {
    return client->carrier->endpoint.name.text;
}

json_t *hr_openenv_client_schema(hr_openenv_client *client) {
    pthread_mutex_lock(&client->carrier->lock);
    json_t *copy = json_deep_copy(client->carrier->schema);
    pthread_mutex_unlock(&client->carrier->lock);
    return copy;
}

static hr_openenv_news take_news(const hr_openenv_client *client) {
    for (hr_openenv_session *session = client->carrier->sessions; session;
         session = session->next) {
        if (session->client == client && session->news.outcome != HR_OPENENV_NO_NEWS) {
            hr_openenv_news news = session->news;
            session->news = (hr_openenv_news){.owner = news.owner};
            return news;
        }
    }
    return (hr_openenv_news){0};
}

hr_openenv_news hr_openenv_client_news(hr_openenv_client *client, double seconds) {
    hr_carrier *carrier = client->carrier;
    pthread_mutex_lock(&carrier->lock);
    hr_openenv_news news = take_news(client);
    if (news.outcome == HR_OPENENV_NO_NEWS && seconds > 0) {
        struct timespec until = hr_time_after(seconds);
        pthread_cond_timedwait(&carrier->has_news, &carrier->lock, &until);
        news = take_news(client);
    }
    pthread_mutex_unlock(&carrier->lock);
    return news;
}

hr_openenv_session *hr_openenv_session_start(hr_openenv_client *client, void *owner,
                                             hr_buf *request) {
    hr_carrier *carrier = client->carrier;
    hr_openenv_session *session = malloc(sizeof *session);
    if (!session) {
        hr_buf_free(request);
        return NULL;
    }
    *session = (hr_openenv_session){.carrier = carrier,
                                    .client = client,
                                    .request = *request,
                                    .news.owner = owner,
                                    .queued_at = hr_now()};
    *request = (hr_buf){0};
    pthread_mutex_lock(&carrier->lock);
    hr_openenv_session **link = &carrier->sessions;
    while (*link)
        link = &(*link)->next;
    *link = session;
    unlock_and_wake(carrier);
    return session;
}

void hr_openenv_session_ask(hr_openenv_session *session, hr_buf *request) {
    pthread_mutex_lock(&session->carrier->lock);
    hr_buf_free(&session->request);
    session->request = *request;
    *request = (hr_buf){0};
    unlock_and_wake(session->carrier);
}

void hr_openenv_session_end(hr_openenv_session *session) {
    hr_carrier *carrier = session->carrier;
    pthread_mutex_lock(&carrier->lock);
    session->client = NULL;
    unlock_and_wake(carrier);
}
