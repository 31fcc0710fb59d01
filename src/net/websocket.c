#include "net/websocket.h"

#include "net/curl_shared.h"

#include <math.h>
#include <openssl/rand.h>
#include <stdlib.h>
#include <string.h>
#include <wslay/wslay.h>

enum {
    HEAD_LIMIT = 1 << 16,
    BYTES_A_TURN = 1 << 18, // so that one busy socket cannot starve the rest
    UNSENT_LIMIT = 64,      // messages, for a peer that pings and does not read
};

struct hr_websocket {
    hr_websocket *next;
    CURL *curl;
    curl_socket_t descriptor; // CURL_SOCKET_BAD until libcurl has connected
    wslay_event_context_ptr frames;
    hr_buf request, head; // of the opening exchange; then `head` has the bytes that followed it
    size_t request_sent, head_taken;
    hr_websocket_proof proof;
    hr_buf *inbox;
    size_t inbox_count, inbox_capacity, read_this_turn;
    bool accepted, dropped;
    bool due; // it may have work that its descriptor does not show
    hr_error ending;
    char problem[CURL_ERROR_SIZE];
};

struct hr_websockets {
    CURLM *multi;
    hr_websocket *sockets;
    struct curl_waitfd *watched;
    size_t count, watched_capacity;
};

static bool has_ended(const hr_websocket *socket) {
    return socket->ending.status != HR_OK;
}

static void end(hr_websocket *socket, hr_status status, const char *why) {
    if (!has_ended(socket))
        hr_error_set(&socket->ending, status, "%s", why);
}

// 0 if nothing has come, or if the connection is over.
static size_t read_some(hr_websocket *socket, void *bytes, size_t size) {
    size_t got = 0;
    CURLcode code = curl_easy_recv(socket->curl, bytes, size, &got);
    if (code != CURLE_AGAIN && got == 0)
        end(socket, HR_FAILURE, "the connection was lost");
    socket->read_this_turn += got;
    return got;
}

// A failure is left for a read to find, as the peer's last words may still wait there.
static size_t write_some(hr_websocket *socket, const void *bytes, size_t size) {
    size_t sent = 0;
    return curl_easy_send(socket->curl, bytes, size, &sent) == CURLE_OK ? sent : 0;
}

static ssize_t report_progress(wslay_event_context_ptr frames, size_t size) {
    if (size == 0)
        wslay_event_set_error(frames, WSLAY_ERR_WOULDBLOCK);
    return size ? (ssize_t)size : -1;
}

static bool is_clogged(const hr_websocket *socket) {
    return socket->inbox_count || wslay_event_get_queued_msg_count(socket->frames) > UNSENT_LIMIT;
}

static ssize_t on_read(wslay_event_context_ptr frames, uint8_t *bytes, size_t size, int flags,
                       void *context) {
    (void)flags;
    hr_websocket *socket = context;
    size_t early = socket->head.size - socket->head_taken;
    if (early) {
        size = size < early ? size : early;
        memcpy(bytes, socket->head.data + socket->head_taken, size);
        socket->head_taken += size;
        return (ssize_t)size;
    }
    socket->due = is_clogged(socket) || socket->read_this_turn >= BYTES_A_TURN;
    return report_progress(frames, socket->due ? 0 : read_some(socket, bytes, size));
}

static ssize_t on_write(wslay_event_context_ptr frames, const uint8_t *bytes, size_t size,
                        int flags, void *context) {
    (void)flags;
    return report_progress(frames, write_some(context, bytes, size));
}

static int make_mask(wslay_event_context_ptr frames, uint8_t *mask, size_t size, void *context) {
    (void)frames, (void)context;
    return RAND_bytes(mask, (int)size) == 1 ? 0 : -1;
}

static void on_message(wslay_event_context_ptr frames,
                       const struct wslay_event_on_msg_recv_arg *message, void *context) {
    (void)frames;
    hr_websocket *socket = context;
    if (message->opcode == WSLAY_CONNECTION_CLOSE)
        hr_error_set(&socket->ending, HR_FAILURE, "it closed the connection with code %d",
                     message->status_code);
    if (wslay_is_ctrl_frame(message->opcode))
        return;
    hr_buf text = {0};
    hr_buf_append(&text, message->msg_length ? (const char *)message->msg : "",
                  message->msg_length);
    if (!text.failed && hr_grow(&socket->inbox, &socket->inbox_capacity, socket->inbox_count + 1,
                                sizeof *socket->inbox)) {
        socket->inbox[socket->inbox_count++] = text;
        return;
    }
    hr_buf_free(&text);
    end(socket, HR_FAILURE, "out of memory");
}

static void shake_hands(hr_websocket *socket) {
    hr_buf *request = &socket->request, *head = &socket->head;
    if (socket->request_sent < request->size)
        socket->request_sent += write_some(socket, request->data + socket->request_sent,
                                           request->size - socket->request_sent);
    char piece[4096];
    for (size_t size; !has_ended(socket) && (size = read_some(socket, piece, sizeof piece));) {
        hr_buf_append(head, piece, size);
        char *blank = head->failed ? NULL : memmem(head->data, head->size, "\r\n\r\n", 4);
        if (blank) {
            *blank = '\0';
            socket->head_taken = (size_t)(blank + 4 - head->data);
            socket->accepted =
                hr_websocket_check_reply(head->data, &socket->proof, &socket->ending);
            return;
        }
        if (head->failed || head->size > HEAD_LIMIT)
            end(socket, HR_BAD_INPUT, "it does not answer in HTTP");
    }
}

static void exchange(hr_websocket *socket) {
    socket->due = false;
    socket->read_this_turn = 0;
    if (!socket->accepted)
        shake_hands(socket);
    if (!socket->accepted)
        return;
    if (wslay_event_recv(socket->frames) != 0 || wslay_event_send(socket->frames) != 0)
        end(socket, HR_FAILURE, "the connection broke");
    if (has_ended(socket) || wslay_event_get_read_enabled(socket->frames))
        return;
    if (wslay_event_get_status_code_sent(socket->frames) == WSLAY_CODE_MESSAGE_TOO_BIG)
        hr_error_set(&socket->ending, HR_BAD_INPUT, "it sent a message of more than %d MiB",
                     HR_WEBSOCKET_MESSAGE_MIB);
    else
        end(socket, HR_BAD_INPUT, "it broke the WebSocket protocol");
}

static void take_connections(hr_websockets *set) {
    int left;
    curl_multi_perform(set->multi, &left);
    for (const CURLMsg *news; (news = curl_multi_info_read(set->multi, &left));) {
        char *context = NULL;
        curl_easy_getinfo(news->easy_handle, CURLINFO_PRIVATE, &context);
        hr_websocket *socket = (hr_websocket *)context;
        CURLcode code = news->data.result;
        if (code == CURLE_OK)
            curl_easy_getinfo(socket->curl, CURLINFO_ACTIVESOCKET, &socket->descriptor);
        socket->due = socket->descriptor != CURL_SOCKET_BAD;
        if (!socket->due)
            hr_curl_explain(code, socket->problem, &socket->ending);
    }
}

static void free_socket(hr_websockets *set, hr_websocket *socket) {
    if (socket->curl)
        curl_multi_remove_handle(set->multi, socket->curl);
    curl_easy_cleanup(socket->curl);
    if (socket->frames)
        wslay_event_context_free(socket->frames);
    for (size_t i = 0; i < socket->inbox_count; i++)
        hr_buf_free(&socket->inbox[i]);
    free(socket->inbox);
    hr_buf_free(&socket->request);
    hr_buf_free(&socket->head);
    free(socket);
}

static void free_dropped(hr_websockets *set) {
    for (hr_websocket **link = &set->sockets, *socket; (socket = *link);) {
        if (!socket->dropped) {
            link = &socket->next;
            continue;
        }
        *link = socket->next;
        set->count--;
        free_socket(set, socket);
    }
}

static bool is_live(const hr_websocket *socket) {
    return socket->descriptor != CURL_SOCKET_BAD && !has_ended(socket);
}

static void await_events(hr_websockets *set, double seconds) {
    unsigned count = 0;
    for (hr_websocket *socket = set->sockets; socket; socket = socket->next) {
        if (!is_live(socket))
            continue;
        bool reads = !is_clogged(socket);
        bool writes = socket->accepted ? wslay_event_want_write(socket->frames)
                                       : socket->request_sent < socket->request.size;
        short events = (short)((reads ? CURL_WAIT_POLLIN : 0) | (writes ? CURL_WAIT_POLLOUT : 0));
        set->watched[count++] = (struct curl_waitfd){socket->descriptor, events, 0};
        if (socket->due && reads)
            seconds = 0;
    }
    curl_multi_poll(set->multi, set->watched, count, (int)ceil(fmax(0, seconds) * 1000), NULL);
    count = 0;
    for (hr_websocket *socket = set->sockets; socket; socket = socket->next)
        if (is_live(socket))
            socket->due |= set->watched[count++].revents != 0;
}

void hr_websockets_turn(hr_websockets *set, double seconds) {
    free_dropped(set);
    await_events(set, seconds);
    take_connections(set);
    for (hr_websocket *socket = set->sockets; socket; socket = socket->next)
        if (is_live(socket) && socket->due)
            exchange(socket);
}

void hr_websockets_wake(hr_websockets *set) {
    curl_multi_wakeup(set->multi);
}

bool hr_websockets_open(hr_websockets **out, hr_error *err) {
    hr_websockets *set = calloc(1, sizeof *set);
    if (!set || !hr_curl_start() || !(set->multi = curl_multi_init())) {
        free(set);
        return hr_fail(err, "cannot start libcurl");
    }
    *out = set;
    return true;
}

void hr_websockets_close(hr_websockets *set) {
    if (!set)
        return;
    for (hr_websocket *socket = set->sockets; socket; socket = socket->next)
        socket->dropped = true;
    free_dropped(set);
    curl_multi_cleanup(set->multi);
    free(set->watched);
    free(set);
}

static bool start_connecting(hr_websockets *set, hr_websocket *socket, const char *origin) {
    CURL *curl = socket->curl = hr_curl_new();
    if (!curl)
        return false;
    curl_easy_setopt(curl, CURLOPT_URL, origin);
    curl_easy_setopt(curl, CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(curl, CURLOPT_HTTPPROXYTUNNEL, 1L);
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, socket->problem);
    curl_easy_setopt(curl, CURLOPT_PRIVATE, socket);
    return curl_multi_add_handle(set->multi, curl) == CURLM_OK;
}

hr_websocket *hr_websocket_connect(hr_websockets *set, const hr_websocket_address *address) {
    static const struct wslay_event_callbacks callbacks = {.recv_callback = on_read,
                                                           .send_callback = on_write,
                                                           .genmask_callback = make_mask,
                                                           .on_msg_recv_callback = on_message};
    hr_websocket *socket = calloc(1, sizeof *socket);
    if (!socket)
        return NULL;
    socket->descriptor = CURL_SOCKET_BAD;
    socket->proof = hr_websocket_request(&socket->request, address);
    if (socket->request.failed ||
        !hr_grow(&set->watched, &set->watched_capacity, set->count + 1, sizeof *set->watched) ||
        wslay_event_context_client_init(&socket->frames, &callbacks, socket) != 0 ||
        !start_connecting(set, socket, address->origin.data)) {
        free_socket(set, socket);
        return NULL;
    }
    wslay_event_config_set_max_recv_msg_length(socket->frames, HR_WEBSOCKET_MESSAGE_MIB << 20);
    socket->next = set->sockets;
    set->sockets = socket;
    set->count++;
    return socket;
}

void hr_websocket_drop(hr_websocket *socket) {
    socket->dropped = true;
}

bool hr_websocket_was_accepted(const hr_websocket *socket) {
    return socket->accepted;
}

const hr_error *hr_websocket_ending(const hr_websocket *socket) {
    return has_ended(socket) ? &socket->ending : NULL;
}

void hr_websocket_send(hr_websocket *socket, const char *text, size_t size) {
    struct wslay_event_msg message = {WSLAY_TEXT_FRAME, (const uint8_t *)text, size};
    if (wslay_event_queue_msg(socket->frames, &message) != 0)
        end(socket, HR_FAILURE, "out of memory");
}

bool hr_websocket_receive(hr_websocket *socket, hr_buf *message) {
    if (socket->inbox_count == 0)
        return false;
    hr_buf_free(message);
    *message = socket->inbox[0];
    memmove(socket->inbox, socket->inbox + 1, --socket->inbox_count * sizeof *socket->inbox);
    return true;
}
