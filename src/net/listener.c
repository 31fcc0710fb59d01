#include "net/listener.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

bool hr_address_parse(hr_address *address, const char *host, int port, hr_error *err) {
    const char *number = strcasecmp(host, "localhost") == 0 ? "127.0.0.1" : host;
    address->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons((uint16_t)port)};
    if (inet_pton(AF_INET, number, &address->v4.sin_addr) == 1)
        return true;
    address->v6 =
        (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons((uint16_t)port)};
    return inet_pton(AF_INET6, number, &address->v6.sin6_addr) == 1 ||
           hr_reject(err, "the host is '%s', but must be localhost or an IP address", host);
}

bool hr_address_is_loopback(const hr_address *address) {
    if (address->any.sa_family == AF_INET)
        return ntohl(address->v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    return IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}

static void write_url(hr_listener *listener, const hr_address *address) {
    char host[INET6_ADDRSTRLEN];
    if (address->any.sa_family == AF_INET)
        snprintf(listener->url, sizeof listener->url, "http://%s:%d",
                 inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof host),
                 ntohs(address->v4.sin_port));
    else
        snprintf(listener->url, sizeof listener->url, "http://[%s]:%d",
                 inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof host),
                 ntohs(address->v6.sin6_port));
}

bool hr_listener_open(hr_listener *listener, hr_address address, hr_error *err) {
    socklen_t size = address.any.sa_family == AF_INET ? sizeof address.v4 : sizeof address.v6;
    write_url(listener, &address);
    int fd = listener->fd =
        socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(fd, &address.any, size) == 0 && listen(fd, SOMAXCONN) == 0 &&
        getsockname(fd, &address.any, &size) == 0) {
        write_url(listener, &address);
        return true;
    }
    if (errno == EADDRINUSE)
        return hr_fail(err, "%s is in use; choose another --port, or 0 for any free one",
                       listener->url);
    return hr_fail_errno(err, "cannot listen on %s", listener->url);
}

void hr_listener_close(hr_listener *listener) {
    if (listener->fd >= 0)
        close(listener->fd);
    listener->fd = -1;
}
