// The daemon and its connections: polling them, and dropping those that hold on for too long.
#include "base/clock.h"
#include "net/server_state.h"

#include <math.h>
#include <stdlib.h>

enum { CONNECTION_BYTES = 32 << 10 };

// How long busy connections may keep the caller from its other work.
static const double longest_poll_s = 0.05;
// How much of the time between two polls counts against a client.
static const double longest_absence_s = 1;

static size_t most_unsent(hr_server_limits limits) {
    return (size_t)(limits.frugal ? 4 : 64) << 20;
}

size_t hr_server_bytes(hr_server_limits limits) {
    return (size_t)limits.connections * (CONNECTION_BYTES + HR_SEND_BLOCK) +
           HR_BODIES_AT_ONCE * limits.body_bytes + most_unsent(limits);
}

static void track_connection(void *context, struct MHD_Connection *connection, void **state,
                             enum MHD_ConnectionNotificationCode event) {
    hr_server *server = context;
    hr_exchange *exchange = *state;
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
        if (exchange) {
            hr_exchange_reset(exchange);
            exchange->connection = NULL;
        }
        return;
    }
    for (int i = 0; !*state && i < server->limits.connections; i++) {
        exchange = &server->exchanges[i];
        if (exchange->connection)
            continue;
        int fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
        *exchange = (hr_exchange){.server = server, .connection = connection, .fd = fd};
        hr_exchange_reset(exchange);
        *state = exchange;
    }
}

static void end_request(void *context, struct MHD_Connection *connection, void **state,
                        enum MHD_RequestTerminationCode how) {
    (void)context, (void)connection, (void)how;
    if (*state)
        hr_exchange_reset(*state);
}

bool hr_server_open(hr_server **out, hr_listener *listener, hr_server_limits limits,
                    hr_server_handlers handlers, hr_error *err) {
    hr_server *server = *out = malloc(sizeof *server);
    if (!server)
        return hr_no_memory(err);
    *server = (hr_server){.limits = limits,
                          .handlers = handlers,
                          .exchanges = calloc((size_t)limits.connections, sizeof(hr_exchange)),
                          .watched = calloc((size_t)limits.connections + 1, sizeof(struct pollfd))};
    if (server->exchanges && server->watched)
        server->daemon = MHD_start_daemon(
            MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, hr_exchange_advance, server,
            MHD_OPTION_LISTEN_SOCKET, listener->fd, MHD_OPTION_CONNECTION_LIMIT,
            (unsigned)limits.connections, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
            (size_t)CONNECTION_BYTES, MHD_OPTION_NOTIFY_CONNECTION, track_connection, server,
            MHD_OPTION_NOTIFY_COMPLETED, end_request, server, MHD_OPTION_END);
    if (server->daemon) {
        listener->fd = -1;
        return true;
    }
    hr_error_set_errno(err, HR_FAILURE, "cannot start the server on %s", listener->url);
    hr_server_close(server);
    *out = NULL;
    return false;
}

static bool is_open(const hr_exchange *exchange) {
    return exchange->connection && !exchange->dropped;
}

void hr_server_close(hr_server *server) {
    if (!server)
        return;
    if (server->daemon) {
        hr_server_poll(server, 0);
        for (int i = 0; i < server->limits.connections; i++)
            if (is_open(&server->exchanges[i]))
                hr_exchange_drop(&server->exchanges[i]);
        MHD_run(server->daemon); // it cannot stop before it has seen them resumed
        MHD_stop_daemon(server->daemon);
    }
    free(server->exchanges);
    free(server->watched);
    free(server);
}

bool hr_server_is_full(const hr_server *server) {
    for (int i = 0; i < server->limits.connections; i++)
        if (!server->exchanges[i].connection)
            return false;
    return true;
}

int hr_server_descriptor(const hr_server *server) {
    return MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
}

static struct pollfd daemon_events(const hr_server *server) {
    return (struct pollfd){.fd = hr_server_descriptor(server), .events = POLLIN};
}

static bool has_work(const hr_server *server) {
    MHD_UNSIGNED_LONG_LONG milliseconds;
    struct pollfd events = daemon_events(server);
    return server->resumed ||
           (MHD_get_timeout(server->daemon, &milliseconds) == MHD_YES && milliseconds == 0) ||
           poll(&events, 1, 0) > 0;
}

static bool is_held(const hr_exchange *exchange) {
    return is_open(exchange) && exchange->owner;
}

// The daemon learns that a suspended connection is lost only when it next writes, which for a
// queued or unstreamed request is after all the work. So those sockets are watched here.
static void wait_and_watch(hr_server *server, double max_wait) {
    nfds_t count = 0;
    server->watched[count++] = daemon_events(server);
    for (int i = 0; i < server->limits.connections; i++)
        if (is_held(&server->exchanges[i]))
            server->watched[count++] = (struct pollfd){server->exchanges[i].fd, POLLRDHUP, 0};
    if (poll(server->watched, count, has_work(server) ? 0 : (int)ceil(max_wait * 1000)) <= 0)
        return;
    count = 1;
    for (int i = 0; i < server->limits.connections; i++)
        if (is_held(&server->exchanges[i]) && server->watched[count++].revents)
            hr_exchange_drop(&server->exchanges[i]);
}

// The daemon's own timeout starts again with every byte, so a trickle would outlast it.
static void drop_overdue(hr_server *server, double now) {
    for (int i = 0; i < server->limits.connections; i++)
        if (is_open(&server->exchanges[i]) && server->exchanges[i].deadline < now)
            hr_exchange_drop(&server->exchanges[i]);
}

// The client that is furthest behind, if together they are too far behind.
static hr_exchange *worst_reader(hr_server *server) {
    hr_exchange *worst = server->exchanges;
    size_t total = 0;
    for (int i = 0; i < server->limits.connections; i++) {
        hr_exchange *exchange = &server->exchanges[i];
        total += exchange->output.size;
        worst = exchange->output.size > worst->output.size ? exchange : worst;
    }
    return total > most_unsent(server->limits) && total > worst->output.size ? worst : NULL;
}

// While the caller computes, a client can get no further than its socket's buffers.
static void excuse_absence(hr_server *server) {
    double excess = hr_now() - server->polled_at - longest_absence_s;
    for (int i = 0; excess > 0 && i < server->limits.connections; i++)
        server->exchanges[i].deadline += excess;
}

void hr_server_poll(hr_server *server, double max_wait) {
    excuse_absence(server);
    wait_and_watch(server, max_wait);
    double start = hr_now();
    do {
        server->resumed = false;
        MHD_run(server->daemon);
    } while (has_work(server) && hr_now() < start + longest_poll_s);
    drop_overdue(server, start);
    for (hr_exchange *worst; (worst = worst_reader(server));)
        hr_exchange_drop(worst);
    server->polled_at = hr_now();
}
