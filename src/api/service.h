// The OpenAI-style routes under /v1, served from one engine on the caller's thread.
#ifndef HR_API_SERVICE_H
#define HR_API_SERVICE_H

#include "api/request.h"
#include "net/server.h"

#include <stdatomic.h>

typedef struct {
    hr_api_model model;
    const char *key; // may be NULL on loopback
    int parallel;    // sequences that generate at once
    int queue;       // requests are refused while parallel + queue are in progress
    hr_server_limits limits;
} hr_api_settings;

// What connections and the reading of requests need, beside the engine.
size_t hr_api_bytes(hr_server_limits limits);

// Serves until *stop is set, and then answers the requests in progress with 503.
bool hr_api_serve(const hr_api_settings *settings, hr_listener *listener, hr_engine *engine,
                  const atomic_bool *stop, hr_error *err);

#endif
