#include "api/access.h"

#include "net/access.h"

bool hr_api_admit(const hr_exchange *exchange, const char *key, hr_api_problem *problem) {
    if (key)
        return hr_exchange_bears(exchange, key) ||
               hr_api_fail(problem, 401, "invalid_api_key",
                           "the API key is missing or wrong; send `Authorization: Bearer KEY`");
    const char *name = hr_exchange_foreign_header(exchange);
    return !name ||
           hr_api_fail(problem, 403, "not_local",
                       "the %s is '%.100s', but only localhost is served unless the server "
                       "is started with --api-key",
                       name, hr_exchange_header(exchange, name));
}
