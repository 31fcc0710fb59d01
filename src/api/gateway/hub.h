// The gateway's server, on a thread of its own, and the episodes that it offers. A hub at a fixed
// port lasts as long as the process, and is shared by the actor and every evaluation.
#ifndef HR_API_GATEWAY_HUB_H
#define HR_API_GATEWAY_HUB_H

#include "api/gateway/session.h"
#include "env/throttle.h"

#include <pthread.h>

enum { HR_GATEWAY_ASKERS = 128, HR_GATEWAY_BODY_BYTES = 4 << 20 };

typedef struct hr_gateway_hub {
    // These never change.
    char url[80];
    char episodes_path[64]; // where agents ask for episodes; empty if they are handed them
    int port;               // 0 unless it is fixed

    pthread_mutex_t lock; // for the rest
    hr_server *server;
    hr_gateway_session *sessions; // oldest first
    struct {
        hr_exchange *exchange; // NULL in a free place
        double since;
    } askers[HR_GATEWAY_ASKERS];
    // Seconds in which an agent could have been heard: not while every connection was in use, or
    // the process was stopped.
    double clock;
    bool asked, ended, told_of_end, closing;
    hr_throttle refusal_log;
    uint64_t logged_refusal; // a hash of the latest

    int alarm; // an eventfd
    pthread_t thread;
    bool threaded;
    struct hr_gateway_hub *next_fixed;
} hr_gateway_hub;

// With `port` 0, any free one is taken, and `asks` tells whether agents ask for episodes.
bool hr_gateway_hub_open(hr_gateway_hub **out, int port, bool asks, hr_error *err);
// Has agents that ask told that the run has ended. Neither does anything at a fixed port, where
// the process's exit does both.
void hr_gateway_hub_end(hr_gateway_hub *hub);
void hr_gateway_hub_close(hr_gateway_hub *hub);

void hr_gateway_hub_lock(hr_gateway_hub *hub);
// With `changed`, the hub's thread is woken to send and to hand out what there now is.
void hr_gateway_hub_unlock(hr_gateway_hub *hub, bool changed);

// These need the lock. The hub owns the session from the first on, and the second frees it.
void hr_gateway_hub_add(hr_gateway_hub *hub, hr_gateway_session *session);
void hr_gateway_hub_remove(hr_gateway_hub *hub, hr_gateway_session *session);

#endif
