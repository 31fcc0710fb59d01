#include "store/redis/link.h"

#include "base/buf.h"
#include "base/clock.h"

#include <errno.h>
#include <math.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

// For which not a byte may move. A large command gets longer, as it may wait in buffers.
static const double silence_s = 4, slowest_bytes_per_s = 1 << 20;
static const double moment_s = 0.1;

// The commands of a greeting, whose replies come in this order.
enum { AUTH, HELLO, SELECT, GREETINGS };

void hr_redis_add_bytes(hr_redis_command *command, const void *bytes, size_t size) {
    command->words[command->count] = size ? bytes : "";
    command->sizes[command->count++] = size;
}

void hr_redis_add_text(hr_redis_command *command, const char *text) {
    hr_redis_add_bytes(command, text, strlen(text));
}

void hr_redis_link_drop(hr_redis_link *link) {
    if (link->stage == HR_LINK_CLOSED)
        return;
    // A reset, so that what the system has not sent yet cannot arrive long after its repeat.
    setsockopt(link->fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    close(link->fd);
    if (link->reader)
        redisReaderFree(link->reader);
    link->reader = NULL;
    link->stage = HR_LINK_CLOSED;
}

void hr_redis_link_free(hr_redis_link *link) {
    hr_redis_link_drop(link);
    if (link->addresses)
        freeaddrinfo(link->addresses);
}

// `cause` is an errno, or 0 for the end of the stream.
static bool fail_cut_off(hr_redis_link *link, int cause, hr_error *err) {
    link->cut_off = true;
    link->silent = cause == ETIMEDOUT || cause == EHOSTUNREACH;
    const char *text = cause == ETIMEDOUT ? "no answer" : cause ? strerror(cause) : "it hung up";
    if (link->stage == HR_LINK_OPEN)
        return hr_fail(err, "lost the connection to the server: %s", text);
    if (link->stage == HR_LINK_GREETING)
        return hr_fail(err,
                       "cannot reach the server: %s, though something listens on that port; "
                       "check that it is a running Redis or Valkey without TLS",
                       text);
    return hr_fail(err,
                   "cannot reach the server: %s; check the host and the port, and that the "
                   "server is running",
                   text);
}

// Looks once even if the time is up, as this process may have been the one that stood still.
static bool becomes_ready(const hr_redis_link *link, short events, double until) {
    struct pollfd watched = {link->fd, events, 0};
    int ready;
    do
        ready = poll(&watched, 1, (int)ceil(fmax(until - hr_now(), 0) * 1000));
    while (ready < 0 && errno == EINTR);
    return ready > 0;
}

static bool append_command(hr_buf *out, const hr_redis_command *command, hr_error *err) {
    char *bytes;
    int size = redisFormatCommandArgv(&bytes, command->count, (const char **)command->words,
                                      command->sizes);
    if (size < 0)
        return hr_no_memory(err);
    hr_buf_append(out, bytes, (size_t)size);
    redisFreeCommand(bytes);
    return hr_buf_check(out, err);
}

static bool send_commands(hr_redis_link *link, const hr_redis_command *commands, size_t count,
                          hr_error *err) {
    hr_buf bytes = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = append_command(&bytes, &commands[i], err);
    link->reply_wait_s = silence_s + (double)bytes.size / slowest_bytes_per_s;
    int cause = 0;
    for (size_t done = 0; ok && done < bytes.size && !cause;) {
        ssize_t sent = send(link->fd, bytes.data + done, bytes.size - done, MSG_NOSIGNAL);
        if (sent >= 0)
            done += (size_t)sent;
        else if (errno != EAGAIN && errno != EINTR)
            cause = errno;
        else if (!becomes_ready(link, POLLOUT, hr_now() + silence_s))
            cause = ETIMEDOUT;
    }
    hr_buf_free(&bytes);
    return ok && (!cause || fail_cut_off(link, cause, err));
}

// Waits for the first byte until `until`. Silence leaves *reply NULL.
static bool receive(hr_redis_link *link, double until, redisReply **reply, hr_error *err) {
    for (;;) {
        void *parsed = NULL;
        if (redisReaderGetReply(link->reader, &parsed) != REDIS_OK)
            return link->reader->err == REDIS_ERR_OOM
                       ? hr_no_memory(err)
                       : hr_reject(err,
                                   "what answers there is not Redis or Valkey; check the port");
        *reply = parsed;
        if (parsed || !becomes_ready(link, POLLIN, until))
            return true;
        char bytes[1 << 16];
        ssize_t size = recv(link->fd, bytes, sizeof bytes, 0);
        if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR))
            return fail_cut_off(link, size ? errno : 0, err);
        if (size > 0 && redisReaderFeed(link->reader, bytes, (size_t)size) != REDIS_OK)
            return hr_no_memory(err);
        if (link->stage == HR_LINK_OPEN)
            until = hr_now() + silence_s;
    }
}

bool hr_redis_link_send(hr_redis_link *link, const hr_redis_command *commands, size_t count,
                        hr_error *err) {
    link->cut_off = false;
    if (send_commands(link, commands, count, err))
        return true;
    hr_redis_link_drop(link);
    return false;
}

bool hr_redis_link_await(hr_redis_link *link, redisReply **reply, hr_error *err) {
    *reply = NULL;
    if (receive(link, hr_now() + link->reply_wait_s, reply, err) &&
        (*reply || fail_cut_off(link, ETIMEDOUT, err)))
        return true;
    hr_redis_link_drop(link);
    return false;
}

bool hr_redis_link_ask(hr_redis_link *link, const hr_redis_command *command, redisReply **reply,
                       hr_error *err) {
    *reply = NULL;
    return hr_redis_link_send(link, command, 1, err) && hr_redis_link_await(link, reply, err);
}

// A server that comes back may have a new address. But a partition also hides the name server,
// which takes long to fail, so the old addresses serve for ten times as long as that took.
static bool look_up(hr_redis_link *link, hr_error *err) {
    double start = hr_now();
    if (!link->addresses || start >= link->next_lookup) {
        char port[16];
        snprintf(port, sizeof port, "%d", link->url.port);
        struct addrinfo *found, wanted = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
        int fault = getaddrinfo(link->url.host, port, &wanted, &found);
        link->next_lookup = start + 10 * (hr_now() - start);
        if (fault && !link->addresses) {
            link->cut_off = true;
            return hr_fail(err, "cannot reach the server: %s: %s; check the host's name",
                           link->url.host, gai_strerror(fault));
        }
        if (!fault && link->addresses)
            freeaddrinfo(link->addresses);
        if (!fault)
            link->addresses = found;
    }
    link->address = link->addresses;
    return true;
}

static void enter(hr_redis_link *link, hr_link_stage stage) {
    link->stage = stage;
    link->stage_start = hr_now();
}

static bool begin_connecting(hr_redis_link *link, hr_error *err) {
    if (!link->address && !look_up(link, err))
        return false;
    const struct addrinfo *address = link->address;
    link->address = address->ai_next;
    link->fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (link->fd < 0)
        return fail_cut_off(link, errno, err);
    enter(link, HR_LINK_CONNECTING);
    setsockopt(link->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return connect(link->fd, address->ai_addr, address->ai_addrlen) == 0 || errno == EINPROGRESS ||
           fail_cut_off(link, errno, err);
}

static bool is_sent(const hr_redis_link *link, int greeting) {
    return greeting == AUTH ? link->url.user[0] || link->url.password[0]
                            : greeting == HELLO || link->url.database != 0;
}

static bool begin_greeting(hr_redis_link *link, hr_error *err) {
    int cause = 0;
    getsockopt(link->fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause});
    if (cause)
        return fail_cut_off(link, cause, err);
    enter(link, HR_LINK_GREETING);
    link->greeted = 0;
    link->reader = redisReaderCreate();
    if (!link->reader)
        return hr_no_memory(err);
    char database[16];
    snprintf(database, sizeof database, "%d", link->url.database);
    const char *const words[GREETINGS][3] = {
        [AUTH] = {"AUTH", link->url.user[0] ? link->url.user : "default", link->url.password},
        [HELLO] = {"HELLO", "2"},
        [SELECT] = {"SELECT", database}};
    for (int greeting = 0; greeting < GREETINGS; greeting++) {
        hr_redis_command command = {0};
        for (int i = 0; i < 3 && words[greeting][i]; i++)
            hr_redis_add_text(&command, words[greeting][i]);
        // A server that turns a client away says why and hangs up, so the reply tells more.
        if (is_sent(link, greeting) && !send_commands(link, &command, 1, err))
            return link->cut_off && !link->silent;
    }
    return true;
}

// Leaves the stage as it is if the replies have not all come by `until`.
static bool finish_greeting(hr_redis_link *link, double until, hr_error *err) {
    link->cut_off = false;
    for (; link->greeted < GREETINGS; link->greeted++) {
        redisReply *reply = NULL;
        if (!is_sent(link, link->greeted))
            continue;
        if (!receive(link, until, &reply, err))
            return false;
        if (!reply)
            return true;
        link->silent = false;
        bool ok = reply->type == REDIS_REPLY_ERROR
                      ? hr_redis_fail_refused(link, reply, err)
                      : link->greeted != HELLO || hr_redis_check_hello(link, reply, err);
        freeReplyObject(reply);
        if (!ok)
            return false;
    }
    enter(link, HR_LINK_OPEN);
    link->is_new = true;
    link->address = NULL;
    return true;
}

// Goes through the stages for as long as each answers within `wait_s` of its start.
static bool advance(hr_redis_link *link, double wait_s, hr_error *err) {
    link->cut_off = false;
    if (link->stage == HR_LINK_CLOSED && !begin_connecting(link, err))
        return false;
    if (link->stage == HR_LINK_CONNECTING &&
        becomes_ready(link, POLLOUT, link->stage_start + wait_s) && !begin_greeting(link, err))
        return false;
    if (link->stage == HR_LINK_GREETING && !finish_greeting(link, link->stage_start + wait_s, err))
        return false;
    return link->stage == HR_LINK_OPEN || hr_now() < link->stage_start + silence_s ||
           fail_cut_off(link, ETIMEDOUT, err);
}

bool hr_redis_link_open(hr_redis_link *link, hr_error *err) {
    double wait_s = link->silent ? moment_s : silence_s;
    while (link->stage != HR_LINK_OPEN) {
        bool inherited = link->stage != HR_LINK_CLOSED;
        if (advance(link, wait_s, err))
            return link->stage == HR_LINK_OPEN || fail_cut_off(link, ETIMEDOUT, err);
        hr_redis_link_drop(link);
        if (!link->cut_off || (!link->address && !inherited))
            return false;
    }
    return true;
}
