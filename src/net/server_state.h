// What the files of the server share.
#ifndef HR_NET_SERVER_STATE_H
#define HR_NET_SERVER_STATE_H

#include "net/server.h"

#include <microhttpd.h>
#include <poll.h>

enum { HR_BODIES_AT_ONCE = 16, HR_SEND_BLOCK = 16 << 10 };

// One for each connection, and used again for each of its requests.
struct hr_exchange {
    hr_server *server;
    struct MHD_Connection *connection; // NULL in a free place
    int fd;
    double deadline; // infinite while it is the client who waits
    bool suspended, dropped;

    const char *method, *path; // NULL between requests
    hr_buf body;
    void *owner; // while held

    int status; // 0 until there is a reply
    const char *content_type;
    hr_buf output;
    size_t sent;
    bool streamed, complete;
};

struct hr_server {
    struct MHD_Daemon *daemon;
    hr_server_limits limits;
    hr_server_handlers handlers;
    hr_exchange *exchanges; // limits.connections of them
    struct pollfd *watched; // one more
    size_t body_bytes;      // of all exchanges
    double polled_at;
    bool resumed; // the daemon has work that no socket shows
};

// The daemon's MHD_AccessHandlerCallback.
enum MHD_Result hr_exchange_advance(void *server, struct MHD_Connection *connection,
                                    const char *path, const char *method, const char *version,
                                    const char *upload, size_t *upload_size, void **state);
// Forgets the request, tells its owner if it has one, and waits for the next.
void hr_exchange_reset(hr_exchange *exchange);
// The same, and has the daemon close the connection.
void hr_exchange_drop(hr_exchange *exchange);

#endif
