// What client.c shares with the thread that carries a server's messages.
#ifndef HR_ENV_OPENENV_CARRIER_H
#define HR_ENV_OPENENV_CARRIER_H

#include "env/openenv/client.h"
#include "env/openenv/endpoint.h"
#include "env/openenv/places.h"
#include "net/websocket.h"

#include <pthread.h>

typedef enum {
    HR_SESSION_QUEUED,
    HR_SESSION_CONNECTING,
    HR_SESSION_KNOCKING, // the first request is out, and may meet a refusal
    HR_SESSION_IDLE,
    HR_SESSION_ASKING,
    HR_SESSION_LEAVING, // the server frees the place before it closes the connection
    HR_SESSION_OVER,
} hr_session_state;

typedef struct hr_carrier hr_carrier;

struct hr_openenv_session {
    hr_openenv_session *next;
    hr_carrier *carrier;
    hr_openenv_client *client; // NULL once it was ended
    hr_buf request;
    hr_openenv_news news;

    hr_session_state state;
    hr_websocket *socket;
    double queued_at, asked_at, deadline;
    int hang_ups; // before any reply
    bool probe;
};

struct hr_openenv_client {
    hr_carrier *carrier;
};

struct hr_carrier {
    hr_carrier *next;
    int clients;
    hr_openenv_endpoint endpoint;
    hr_websockets *sockets;
    pthread_t thread;

    pthread_mutex_t lock; // over the rest, with the sessions and the clients
    pthread_cond_t has_news;
    hr_openenv_session *sessions; // oldest first
    hr_places places;
    double timeout;
    double trouble_since; // 0, or since when no try has found a place
    double warned_at;
    json_t *schema;
    bool wants_schema, sought_schema, has_served, stopping;
};

// The thread's function, given the carrier. It ends, with every session freed, soon after
// `stopping` is set.
void *hr_carrier_run(void *argument);

#endif
