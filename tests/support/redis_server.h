// A redis-server of the test's own, on a free loopback port. It ends with the test at the latest.
#ifndef HR_TESTS_REDIS_SERVER_H
#define HR_TESTS_REDIS_SERVER_H

#include "base/file.h"

#include <hiredis/hiredis.h>
#include <sys/types.h>

// Start from {0}.
typedef struct {
    pid_t pid;
    int port;
    char url[32];
    hr_path folder;
    redisReply *reply;
} redis_server;

// `arguments` end with NULL. The server keeps nothing on disk unless they say so. A restart has
// the same port and folder.
void redis_server_start(redis_server *server, const char *const *arguments);
// As kill -9.
void redis_server_kill(redis_server *server);
// In hiredis's format. The reply lasts until the next command, and an error fails the test.
const redisReply *redis_server_command(redis_server *server, const char *format, ...);

// A socket that listens on a free loopback port.
int listen_on_loopback(int *port);

#endif
