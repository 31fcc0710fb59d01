// The addresses of an OpenEnv server's routes.
#ifndef HR_ENV_OPENENV_ENDPOINT_H
#define HR_ENV_OPENENV_ENDPOINT_H

#include "base/json.h"
#include "env/secrets.h"
#include "net/websocket_address.h"

// Owns its members. Start from {0}.
typedef struct {
    hr_url_name name;
    hr_websocket_address socket;
    hr_buf schema_url, token;
} hr_openenv_endpoint;

// The URL is the server's root or its /ws. Free the endpoint even after a failure.
bool hr_openenv_endpoint_read(hr_openenv_endpoint *endpoint, const char *url, const char *token,
                              hr_error *err);
void hr_openenv_endpoint_free(hr_openenv_endpoint *endpoint);
bool hr_openenv_endpoint_equal(const hr_openenv_endpoint *a, const hr_openenv_endpoint *b);
// Waits for the JSON schema of the server's action. NULL if it gives none.
json_t *hr_openenv_endpoint_schema(const hr_openenv_endpoint *endpoint);

#endif
