// One chat request of an agent: as a reply of the environment protocol, and its answer.
#ifndef HR_API_GATEWAY_CALL_H
#define HR_API_GATEWAY_CALL_H

#include "api/request.h"
#include "env/env.h"
#include "net/server.h"

typedef struct hr_gateway_call {
    struct hr_gateway_call *next;
    hr_exchange *exchange; // NULL while no client waits for it
    uint64_t hash;         // of the body, by which a retry is known
    json_t *reply;         // NULL once the episode has taken it
    hr_api_request request;
    hr_api_model model;
    char model_name[128];
    hr_buf answer;
    bool answered, delivered;
} hr_gateway_call;

// *ignored becomes the name of a parameter of sampling that the body has, if it has any.
bool hr_gateway_call_read(hr_gateway_call **out, const hr_buf *body, const char **ignored,
                          hr_api_problem *problem);
// Gives a client that still waits the problem, which may be NULL if there is no such client.
void hr_gateway_call_free(hr_gateway_call *call, const hr_api_problem *problem);

// Keeps the answer, and sends it if a client waits. False without memory.
bool hr_gateway_call_answer(hr_gateway_call *call, const hr_env_turn *turn);
// Sends the exchange the answer, at once or when there is one. None may be waiting already.
void hr_gateway_call_attach(hr_gateway_call *call, hr_exchange *exchange);

// Parses a body that must be an object, within the limits of the gateway.
bool hr_gateway_parse(const hr_buf *body, json_t **object, size_t *room, hr_api_problem *problem);

#endif
