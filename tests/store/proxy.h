// Stands between one client and the test's server, in a thread, and can lose replies.
#ifndef HR_TESTS_STORE_PROXY_H
#define HR_TESTS_STORE_PROXY_H

#include "store/fixture.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

typedef struct {
    // Sees each piece of a request before the server does, and says whether to lose the reply.
    bool (*loses)(void *context, const char *piece, size_t size);
    void *context;
    hr_path url;
    int listener;
    pthread_t thread;
} proxy;

static inline void relay(proxy *self, int client, int server) {
    struct pollfd ends[] = {{client, POLLIN, 0}, {server, POLLIN, 0}};
    char piece[1 << 16];
    for (bool lose = false; poll(ends, 2, -1) > 0;) {
        bool is_request = ends[0].revents;
        ssize_t size = recv(is_request ? client : server, piece, sizeof piece, 0);
        if (size <= 0 || (lose && !is_request))
            return;
        lose |= is_request && self->loses(self->context, piece, (size_t)size);
        send(is_request ? server : client, piece, (size_t)size, MSG_NOSIGNAL);
    }
}

static inline void *serve_proxy(void *argument) {
    proxy *self = argument;
    struct sockaddr_in address = {AF_INET, htons((uint16_t)test_server.port),
                                  .sin_addr = {htonl(INADDR_LOOPBACK)}};
    for (int client; (client = accept(self->listener, NULL, NULL)) >= 0; close(client)) {
        int server = socket(AF_INET, SOCK_STREAM, 0);
        setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        setsockopt(server, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        if (connect(server, (struct sockaddr *)&address, sizeof address) == 0)
            relay(self, client, server);
        close(server);
    }
    return NULL;
}

static inline void start_proxy(proxy *self) {
    int port;
    self->listener = listen_on_loopback(&port);
    self->url = hr_path_format("redis://127.0.0.1:%d", port);
    require(pthread_create(&self->thread, NULL, serve_proxy, self) == 0);
}

// After its client has closed.
static inline void stop_proxy(proxy *self) {
    shutdown(self->listener, SHUT_RDWR);
    pthread_join(self->thread, NULL);
    close(self->listener);
}

static inline bool has_word(const char *piece, size_t size, const char *word) {
    return memmem(piece, size, word, strlen(word)) != NULL;
}

#endif
