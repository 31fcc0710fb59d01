#include "net/requests.h"

#include "net/curl_shared.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

// Servers close idle connections after as little as 2 s, and a request that crosses that is lost.
enum { LONGEST_IDLE_S = 1, CONNECT_PATIENCE_S = 10 };

struct hr_requests {
    CURLM *multi;
    uv_timer_t timer;
    size_t body_limit;
    // Each look-up of a name takes a thread, so the address is kept until it fails.
    bool address_failed;
};

typedef struct {
    hr_request shown;
    hr_requests *owner;
    CURL *curl;
    struct curl_slist *headers;
    char detail[CURL_ERROR_SIZE];
    hr_error problem;
} transfer;

typedef struct {
    uv_poll_t poll;
    hr_requests *owner;
    curl_socket_t socket;
} watcher;

static void finish(transfer *t, CURLcode code) {
    t->shown.finished = true;
    t->owner->address_failed |= !t->shown.sent;
    curl_easy_getinfo(t->curl, CURLINFO_RESPONSE_CODE, &t->shown.status);
    if (code == CURLE_OK)
        return;
    bool repeated = code == CURLE_ABORTED_BY_CALLBACK;
    hr_curl_explain(code, repeated ? "the connection was closed without a reply" : t->detail,
                    &t->problem);
    t->shown.problem = &t->problem;
}

static void advance(hr_requests *self, curl_socket_t socket, int events) {
    int count;
    curl_multi_socket_action(self->multi, socket, events, &count);
    for (CURLMsg *news; (news = curl_multi_info_read(self->multi, &count));) {
        char *owner = NULL;
        curl_easy_getinfo(news->easy_handle, CURLINFO_PRIVATE, &owner);
        finish((transfer *)owner, news->data.result);
        // The loop must not go to sleep on news that came before it looked at its sockets.
        uv_stop(self->timer.loop);
    }
}

static void on_ready(uv_poll_t *poll, int status, int events) {
    const watcher *ready = poll->data;
    advance(ready->owner, ready->socket,
            (status < 0 ? CURL_CSELECT_ERR : 0) | (events & UV_READABLE ? CURL_CSELECT_IN : 0) |
                (events & UV_WRITABLE ? CURL_CSELECT_OUT : 0));
}

static void on_timer(uv_timer_t *timer) {
    advance(timer->data, CURL_SOCKET_TIMEOUT, 0);
}

static void free_owner(uv_handle_t *handle) {
    free(handle->data);
}

static int watch_socket(CURL *curl, curl_socket_t socket, int wanted, void *context, void *known) {
    (void)curl;
    hr_requests *self = context;
    watcher *each = known;
    if (wanted == CURL_POLL_REMOVE) {
        if (each)
            uv_close((uv_handle_t *)&each->poll, free_owner);
        return 0;
    }
    if (!each) {
        each = malloc(sizeof *each);
        if (!each || uv_poll_init_socket(self->timer.loop, &each->poll, socket) != 0) {
            free(each);
            return -1;
        }
        each->poll.data = each;
        each->owner = self;
        each->socket = socket;
        curl_multi_assign(self->multi, socket, each);
    }
    uv_poll_start(&each->poll,
                  (wanted & CURL_POLL_IN ? UV_READABLE : 0) |
                      (wanted & CURL_POLL_OUT ? UV_WRITABLE : 0),
                  on_ready);
    return 0;
}

static int set_timer(CURLM *multi, long milliseconds, void *context) {
    (void)multi;
    hr_requests *self = context;
    if (milliseconds < 0)
        uv_timer_stop(&self->timer);
    else
        uv_timer_start(&self->timer, on_timer, (uint64_t)milliseconds, 0);
    return 0;
}

bool hr_requests_open(hr_requests **out, uv_loop_t *loop, int connections, size_t body_limit,
                      hr_error *err) {
    hr_requests *self = calloc(1, sizeof *self);
    CURLM *multi = self && hr_curl_start() ? curl_multi_init() : NULL;
    if (!multi) {
        free(self);
        return hr_fail(err, "cannot start libcurl");
    }
    self->multi = multi;
    self->body_limit = body_limit;
    uv_timer_init(loop, &self->timer);
    self->timer.data = self;
    curl_multi_setopt(multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(multi, CURLMOPT_SOCKETDATA, self);
    curl_multi_setopt(multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(multi, CURLMOPT_TIMERDATA, self);
    curl_multi_setopt(multi, CURLMOPT_MAX_TOTAL_CONNECTIONS, (long)connections);
    curl_multi_setopt(multi, CURLMOPT_MAXCONNECTS, (long)connections);
    *out = self;
    return true;
}

void hr_requests_close(hr_requests *self) {
    if (!self)
        return;
    curl_multi_cleanup(self->multi);
    uv_close((uv_handle_t *)&self->timer, free_owner);
}

// libcurl sends a request again, unasked, if a connection that it reused closes in silence.
// NOLINTNEXTLINE(readability-non-const-parameter): libcurl sets the type
static int before_sending(void *context, char *address, char *own_address, int port, int own_port) {
    (void)address, (void)own_address, (void)port, (void)own_port;
    hr_request *request = context;
    bool again = request->sent;
    request->sent = true;
    return again ? CURL_PREREQFUNC_ABORT : CURL_PREREQFUNC_OK;
}

static size_t on_body(const char *bytes, size_t unit, size_t count, void *context) {
    transfer *t = context;
    size_t size = unit * count;
    curl_easy_getinfo(t->curl, CURLINFO_RESPONSE_CODE, &t->shown.status);
    t->shown.overflowed = t->shown.body.size + size > t->owner->body_limit;
    if (!t->shown.overflowed)
        hr_buf_append(&t->shown.body, bytes, size);
    return t->shown.overflowed || t->shown.body.failed ? 0 : size;
}

static bool add_header(transfer *t, const char *line) {
    struct curl_slist *longer = curl_slist_append(t->headers, line);
    if (longer)
        t->headers = longer;
    return longer != NULL;
}

static void configure(transfer *t) {
    CURL *curl = t->curl;
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, t->headers);
    curl_easy_setopt(curl, CURLOPT_PRIVATE, t);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, t->detail);
    curl_easy_setopt(curl, CURLOPT_PREREQFUNCTION, before_sending);
    curl_easy_setopt(curl, CURLOPT_PREREQDATA, &t->shown);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, t);
    curl_easy_setopt(curl, CURLOPT_MAXAGE_CONN, (long)LONGEST_IDLE_S);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_PATIENCE_S);
    curl_easy_setopt(curl, CURLOPT_DNS_CACHE_TIMEOUT, t->owner->address_failed ? 1L : -1L);
    t->owner->address_failed = false;
}

hr_request *hr_request_start(hr_requests *self, const char *method, const char *url,
                             const hr_buf *headers, const hr_buf *body) {
    transfer *t = calloc(1, sizeof *t);
    if (!t)
        return NULL;
    t->owner = self;
    t->curl = hr_curl_new();
    bool ok = t->curl && !headers->failed && add_header(t, "Expect:") &&
              !curl_easy_setopt(t->curl, CURLOPT_URL, url) &&
              !curl_easy_setopt(t->curl, CURLOPT_CUSTOMREQUEST, method);
    for (size_t at = 0; ok && at < headers->size; at += strlen(headers->data + at) + 1)
        ok = add_header(t, headers->data + at);
    if (ok && body)
        ok = !body->failed && !curl_easy_setopt(t->curl, CURLOPT_POSTFIELDSIZE, (long)body->size) &&
             !curl_easy_setopt(t->curl, CURLOPT_COPYPOSTFIELDS, hr_buf_text(body));
    if (ok)
        configure(t);
    if (!ok || curl_multi_add_handle(self->multi, t->curl) != CURLM_OK) {
        hr_request_free(&t->shown);
        return NULL;
    }
    // The loop's next turn may be long in coming.
    advance(self, CURL_SOCKET_TIMEOUT, 0);
    return &t->shown;
}

void hr_request_free(hr_request *request) {
    transfer *t = (transfer *)request;
    if (!t)
        return;
    curl_multi_remove_handle(t->owner->multi, t->curl);
    curl_easy_cleanup(t->curl);
    curl_slist_free_all(t->headers);
    hr_buf_free(&t->shown.body);
    free(t);
}

const char *hr_request_header(hr_request *request, const char *name) {
    struct curl_header *header;
    return curl_easy_header(((transfer *)request)->curl, name, 0, CURLH_HEADER, -1, &header)
               ? ""
               : header->value;
}

double hr_request_retry_after(hr_request *request) {
    curl_off_t seconds = 0;
    curl_easy_getinfo(((transfer *)request)->curl, CURLINFO_RETRY_AFTER, &seconds);
    return (double)seconds;
}

const char *hr_request_local_redirect(hr_request *request) {
    char *url = NULL, *next = NULL;
    curl_easy_getinfo(((transfer *)request)->curl, CURLINFO_EFFECTIVE_URL, &url);
    curl_easy_getinfo(((transfer *)request)->curl, CURLINFO_REDIRECT_URL, &next);
    hr_origin from, to;
    return hr_origin_of(url, &from) && hr_origin_of(next, &to) &&
                   strcasecmp(from.text, to.text) == 0
               ? next
               : NULL;
}

bool hr_url_is_http(const char *url) {
    hr_origin unused;
    return hr_origin_of(url, &unused);
}
