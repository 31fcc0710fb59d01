// Where a command listens, and the secret that any address but loopback needs.
#ifndef HR_CLI_DOOR_H
#define HR_CLI_DOOR_H

#include "cli/cli.h"
#include "net/listener.h"

typedef struct {
    int port;                           // by default
    const char *flag, *variable, *noun; // of the secret
} hr_door_terms;

// From --host, --port and the secret's flag. *secret may be NULL.
bool hr_args_door(const hr_args *args, const hr_door_terms *terms, hr_address *address,
                  const char **secret, hr_error *err);

#endif
