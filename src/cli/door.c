#include "cli/door.h"

#include <stdlib.h>

static bool read_secret(const hr_args *args, const hr_door_terms *terms, const char **secret,
                        hr_error *err) {
    const char *variable = getenv(terms->variable);
    *secret = hr_args_text(args, terms->flag);
    if (!*secret && variable && *variable)
        *secret = variable;
    bool ok = !*secret || **secret;
    for (const char *c = *secret; ok && c && *c; c++)
        ok = *c > ' ' && *c <= '~';
    return ok || hr_reject(err, "the %s must be printable ASCII, not empty and without spaces",
                           terms->noun);
}

bool hr_args_door(const hr_args *args, const hr_door_terms *terms, hr_address *address,
                  const char **secret, hr_error *err) {
    const char *host = hr_args_text(args, "host");
    int64_t port = terms->port;
    return read_secret(args, terms, secret, err) &&
           hr_args_integer(args, "port", 0, 65535, &port, err) &&
           hr_address_parse(address, host ? host : "127.0.0.1", (int)port, err) &&
           (*secret || hr_address_is_loopback(address) ||
            hr_reject(err, "--host %s lets other machines in, so it needs --%s, or the %s in %s",
                      host, terms->flag, terms->noun, terms->variable));
}
