#include "go/remote.h"

#include "go/net/layers.h"

#include <errno.h>
#include <math.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

enum { PROTOCOL = 1, PATIENCE_S = 60, CONNECTING_S = 3 };
enum { HELLO, WEIGHTS, LEAVES };

typedef struct {
    uint32_t protocol, kind, slot, size;
} header;

float hr_go_turn_input(const hr_go_input *input, int size, int symmetry, int32_t *planes) {
    for (int point = 0; point < size * size; point++)
        planes[hr_go_transform(size, symmetry, point)] =
            (int32_t)(input->planes[point] | input->flags);
    return input->komi / (float)size;
}

json_t *hr_go_describe_shape(const hr_go_shape *shape) {
    return json_pack("{sb si si sb}", "fast", shape->architecture == HR_GO_FAST, "blocks",
                     shape->blocks, "size", shape->size, "value_for_black", shape->value_for_black);
}

static bool move_all(hr_go_remote *self, void *bytes, size_t size, int flags, bool sending,
                     hr_error *err) {
    for (size_t done = 0; done < size;) {
        ssize_t moved =
            sending ? send(self->fd, (char *)bytes + done, size - done, MSG_NOSIGNAL | flags)
                    : recv(self->fd, (char *)bytes + done, size - done, 0);
        if (moved == 0 || (moved < 0 && errno != EINTR))
            return hr_fail(err, "the evaluator at %s %s", self->address,
                           moved < 0 && errno == EAGAIN ? "does not answer"
                                                        : "has closed the connection; see its log");
        done += moved > 0 ? (size_t)moved : 0;
    }
    return true;
}

static bool send_message(hr_go_remote *self, uint32_t kind, int slot, const hr_buf *body,
                         hr_error *err) {
    header head = {PROTOCOL, kind, (uint32_t)slot, (uint32_t)body->size};
    return hr_buf_check(body, err) && move_all(self, &head, sizeof head, MSG_MORE, true, err) &&
           move_all(self, body->data, body->size, 0, true, err);
}

static void disconnect(hr_go_remote *self) {
    if (self->fd >= 0)
        close(self->fd);
    self->fd = -1;
    self->keys[0] = self->keys[1] = 0;
}

static void set_patience(int fd, int seconds) {
    struct timeval patience = {.tv_sec = seconds};
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
}

static bool dial(hr_go_remote *self, hr_error *err) {
    const char *colon = strrchr(self->address, ':');
    if (!colon || colon == self->address || !colon[1] || colon[1 + strspn(colon + 1, "0123456789")])
        return hr_reject(err, "rollout.evaluator is '%s', but must be HOST:PORT", self->address);
    int bracket = self->address[0] == '[';
    char host[256];
    snprintf(host, sizeof host, "%.*s", (int)(colon - self->address) - 2 * bracket,
             self->address + bracket);
    struct addrinfo *found;
    int outcome =
        getaddrinfo(host, colon + 1, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    const char *cause = gai_strerror(outcome);
    for (const struct addrinfo *one = outcome ? NULL : found; one && self->fd < 0;
         one = one->ai_next) {
        self->fd = socket(one->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        set_patience(self->fd, CONNECTING_S);
        if (connect(self->fd, one->ai_addr, one->ai_addrlen) != 0) {
            cause = strerror(errno == EINPROGRESS ? ETIMEDOUT : errno);
            disconnect(self);
        }
    }
    if (outcome == 0)
        freeaddrinfo(found);
    return self->fd >= 0 ||
           hr_fail(err,
                   "cannot reach the evaluator at %s (%s); start `python -m headrace.jax.leaves` "
                   "there, or remove rollout.evaluator",
                   self->address, cause);
}

bool hr_go_remote_connect(hr_go_remote *remote, hr_error *err) {
    disconnect(remote);
    if (!dial(remote, err))
        return false;
    setsockopt(remote->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    json_t *shape = hr_go_describe_shape(remote->shape);
    hr_buf_truncate(&remote->message, 0);
    hr_json_append(&remote->message, shape);
    json_decref(shape);
    uint32_t protocol = 0;
    bool ok = send_message(remote, HELLO, 0, &remote->message, err) &&
              move_all(remote, &protocol, sizeof protocol, 0, false, err) &&
              (protocol == PROTOCOL ||
               hr_fail(err, "%s is no evaluator of this release of Headrace", remote->address));
    set_patience(remote->fd, PATIENCE_S); // it may have to compile
    if (!ok)
        disconnect(remote);
    return ok;
}

static bool ask(hr_go_remote *self, int slot, const hr_go_input *inputs, const uint8_t *symmetries,
                int count, hr_error *err) {
    int size = self->shape->size;
    hr_buf_truncate(&self->message, 0);
    for (int i = 0; i < count; i++) {
        int32_t planes[HR_GO_MAX_POINTS];
        float komi = hr_go_turn_input(&inputs[i], size, symmetries[i], planes);
        hr_buf_append(&self->message, planes, sizeof *planes * size * size);
        hr_buf_append(&self->message, &komi, sizeof komi);
    }
    return send_message(self, LEAVES, slot, &self->message, err);
}

static bool read_answer(hr_go_remote *self, const uint8_t *symmetries, int count,
                        hr_go_output *outputs, hr_error *err) {
    int size = self->shape->size, moves = size * size + 1;
    size_t bytes = sizeof(float) * count * (moves + 2);
    hr_buf_truncate(&self->message, 0);
    float *row = (float *)hr_buf_extend(&self->message, bytes);
    if (!hr_buf_check(&self->message, err) || !move_all(self, row, bytes, 0, false, err))
        return false;
    for (size_t i = 0; i < bytes / sizeof(float); i++)
        if (!isfinite(row[i]))
            return hr_fail(err, "the evaluator at %s gave a number that is not finite",
                           self->address);
    for (int i = 0; i < count; i++, row += moves + 2) {
        for (int move = 0; move < moves; move++)
            outputs[i].logits[move] = row[hr_go_transform(size, symmetries[i], move)];
        outputs[i].value = tanhf(row[moves]);
        outputs[i].lead = row[moves + 1] * hr_go_lead_unit(size);
    }
    return true;
}

bool hr_go_remote_run(hr_go_remote *remote, uint64_t key, const hr_buf *weights,
                      const hr_go_input *inputs, const uint8_t *symmetries, int count,
                      hr_go_output *outputs, hr_error *err) {
    int slot = remote->keys[remote->newest] == key ? remote->newest : !remote->newest;
    bool is_new = remote->keys[slot] != key;
    remote->keys[slot] = key;
    remote->newest = slot;
    bool ok = (!is_new || send_message(remote, WEIGHTS, slot, weights, err)) &&
              ask(remote, slot, inputs, symmetries, count, err) &&
              read_answer(remote, symmetries, count, outputs, err);
    if (!ok)
        disconnect(remote);
    return ok;
}

void hr_go_remote_close(hr_go_remote *remote) {
    disconnect(remote);
    hr_buf_free(&remote->message);
}
