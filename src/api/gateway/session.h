// One episode, between the agent that plays it and the environment's caller. An episode samples one
// turn at a time, so calls that come in parallel take turns. Every use needs the hub's lock.
#ifndef HR_API_GATEWAY_SESSION_H
#define HR_API_GATEWAY_SESSION_H

#include "api/gateway/call.h"

#include <uv.h>

enum { HR_GATEWAY_SECRET_SIZE = 32 };

typedef struct hr_gateway_session {
    struct hr_gateway_session *next; // in the hub
    char secret[HR_GATEWAY_SECRET_SIZE + 1];
    json_t *offer;     // what the agent is told: its URLs, task, seed and split
    uv_async_t *wake;  // of the thread that takes its replies
    bool taken;        // by an agent
    double idle_since; // by the hub's clock: when it was taken, or last answered

    hr_gateway_call *calls;    // oldest first
    hr_gateway_call *sampling; // among them, or NULL
    bool called;
    json_t *verdict;      // the last reply of the protocol, once there is one
    hr_api_problem limit; // the answer to further calls, unless its status is 0
    bool refused;         // some call got that answer
} hr_gateway_session;

// NULL if memory ran out. `url` is the hub's.
hr_gateway_session *hr_gateway_session_new(const char *url, const hr_env_start *start,
                                           uv_async_t *wake);
// Tells the clients that still wait that the episode has ended.
void hr_gateway_session_free(hr_gateway_session *session);
bool hr_gateway_make_secret(char secret[HR_GATEWAY_SECRET_SIZE + 1]);

// The agent's side. Unless it fails, the first answers or holds the exchange.
bool hr_gateway_session_chat(hr_gateway_session *session, hr_exchange *exchange, const hr_buf *body,
                             const char **ignored, hr_api_problem *problem);
bool hr_gateway_session_reward(hr_gateway_session *session, const hr_buf *body,
                               hr_api_problem *problem);
// Unless the episode already has its verdict.
void hr_gateway_session_fail(hr_gateway_session *session, const char *reason);

// The caller's side. Gives the next reply of the protocol for the caller to own, or NULL.
json_t *hr_gateway_session_next(hr_gateway_session *session);
// False without memory.
bool hr_gateway_session_answer(hr_gateway_session *session, const hr_env_turn *turn);

#endif
