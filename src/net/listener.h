// An address to listen on, and its socket.
#ifndef HR_NET_LISTENER_H
#define HR_NET_LISTENER_H

#include "base/error.h"

#include <netinet/in.h>

typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} hr_address;

// `host` is an IPv4 or IPv6 address, or localhost. No name is looked up.
bool hr_address_parse(hr_address *address, const char *host, int port, hr_error *err);
bool hr_address_is_loopback(const hr_address *address);

typedef struct {
    int fd;       // -1 when closed
    char url[80]; // such as http://127.0.0.1:8000, with the port that was chosen for port 0
} hr_listener;

// Clients that come before a server takes the socket wait. Close it even after a failure.
bool hr_listener_open(hr_listener *listener, hr_address address, hr_error *err);
void hr_listener_close(hr_listener *listener);

#endif
