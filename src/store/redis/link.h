// One connection to a server, made when it is needed. hiredis writes commands and parses replies,
// but the socket is ours: hiredis's would raise SIGPIPE and pass to child processes.
#ifndef HR_STORE_REDIS_LINK_H
#define HR_STORE_REDIS_LINK_H

#include "store/redis/url.h"

#include <hiredis/hiredis.h>
#include <netdb.h>

enum { HR_REDIS_MAX_WORDS = 10 };

typedef struct {
    int count;
    const char *words[HR_REDIS_MAX_WORDS];
    size_t sizes[HR_REDIS_MAX_WORDS];
} hr_redis_command;

// The command only points to them.
void hr_redis_add_bytes(hr_redis_command *command, const void *bytes, size_t size);
void hr_redis_add_text(hr_redis_command *command, const char *text);

typedef enum { HR_LINK_CLOSED, HR_LINK_CONNECTING, HR_LINK_GREETING, HR_LINK_OPEN } hr_link_stage;

// Start with `url` and `writable`, and the rest zero.
typedef struct {
    hr_redis_url url;
    bool writable;
    bool cut_off; // the last failure may pass
    bool is_new;  // set by each new connection
    bool silent;  // the server last failed by not answering
    hr_link_stage stage;
    double stage_start, next_lookup;
    double reply_wait_s; // for what was last sent
    int fd, greeted;
    redisReader *reader;
    struct addrinfo *addresses, *address;
} hr_redis_link;

// Connects and logs in, unless the link is open. Once the server is known to be silent, this waits
// only a moment, and a later call finds out how the attempt went.
bool hr_redis_link_open(hr_redis_link *link, hr_error *err);
// These need an open link, and drop it if they fail. The caller frees *reply, which may be an
// error.
bool hr_redis_link_send(hr_redis_link *link, const hr_redis_command *commands, size_t count,
                        hr_error *err);
bool hr_redis_link_await(hr_redis_link *link, redisReply **reply, hr_error *err);
// Both, for one command.
bool hr_redis_link_ask(hr_redis_link *link, const hr_redis_command *command, redisReply **reply,
                       hr_error *err);
void hr_redis_link_drop(hr_redis_link *link);
void hr_redis_link_free(hr_redis_link *link);

// refusal.c

// Fails with the cause of an error reply, and sets `cut_off` if it may pass.
bool hr_redis_fail_refused(hr_redis_link *link, const redisReply *reply, hr_error *err);
bool hr_redis_has_code(const redisReply *reply, const char *code);
// Whether the server that gave this reply to HELLO can hold a run.
bool hr_redis_check_hello(hr_redis_link *link, const redisReply *reply, hr_error *err);
// In a list of names and values. Empty if there is none.
const char *hr_redis_field(const redisReply *reply, const char *name);

#endif
