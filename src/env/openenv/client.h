// Sessions on an OpenEnv server, a connection each, which queue for the server's places.
// A thread carries the messages, so pings are answered and replies are timed while the caller
// computes. The clients of one process share that thread and one queue for each server.
#ifndef HR_ENV_OPENENV_CLIENT_H
#define HR_ENV_OPENENV_CLIENT_H

#include "base/json.h"

typedef struct hr_openenv_client hr_openenv_client;
typedef struct hr_openenv_session hr_openenv_session;

typedef struct {
    const char *url;
    const char *token; // or NULL
    double timeout;
    int connections;
    bool wants_schema;
} hr_openenv_link;

typedef enum {
    HR_OPENENV_NO_NEWS,
    HR_OPENENV_REPLY,
    // After the rest, the session can only be ended.
    HR_OPENENV_LOST,
    HR_OPENENV_LATE,
    HR_OPENENV_NEVER_SERVED, // nor was any other session
    HR_OPENENV_WRONG_SERVER, // likewise, and waiting cannot help
} hr_openenv_outcome;

typedef struct {
    hr_openenv_outcome outcome;
    void *owner;
    hr_buf text; // the reply, or what went wrong, with the server's name; the caller frees it
} hr_openenv_news;

// Does not connect yet.
bool hr_openenv_client_open(hr_openenv_client **out, const hr_openenv_link *link, hr_error *err);
// Its sessions must have been ended. Accepts NULL.
void hr_openenv_client_close(hr_openenv_client *client);
// Safe to show.
const char *hr_openenv_client_name(const hr_openenv_client *client);
// Once a reply has come: a copy of the action's JSON schema, or NULL if the server gave none.
json_t *hr_openenv_client_schema(hr_openenv_client *client);
// The oldest news of any session, waiting at most `seconds` for some.
hr_openenv_news hr_openenv_client_news(hr_openenv_client *client, double seconds);

// These take over the request. A session has one open at a time. NULL if memory ran out.
hr_openenv_session *hr_openenv_session_start(hr_openenv_client *client, void *owner,
                                             hr_buf *request);
void hr_openenv_session_ask(hr_openenv_session *session, hr_buf *request);
void hr_openenv_session_end(hr_openenv_session *session);

#endif
