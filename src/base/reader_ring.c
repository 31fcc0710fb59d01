#include "base/reader_backend.h"

#include <errno.h>
#include <liburing.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    hr_read_backend base;
    struct io_uring ring;
    int fd;
    int broken;                              // an errno, after which the ring is left alone
    hr_read *running[HR_MOST_READS_AT_ONCE]; // or NULL
} ring_reader;

static void add(hr_read_backend *backend, hr_read *read) {
    ring_reader *self = (ring_reader *)backend;
    uint64_t place = 0;
    while (self->running[place])
        place++;
    self->running[place] = read;
    if (self->broken)
        return;
    struct io_uring_sqe *entry = io_uring_get_sqe(&self->ring);
    io_uring_prep_read(entry, self->fd, read->buffer + read->done,
                       (unsigned)hr_read_next_size(read), read->offset + read->done);
    entry->user_data = place;
}

static hr_read *hand_back(ring_reader *self, uint64_t place, int result) {
    hr_read *read = self->running[place];
    self->running[place] = NULL;
    hr_read_advance(read, result);
    return read;
}

static hr_read *reap(hr_read_backend *backend, bool wait) {
    ring_reader *self = (ring_reader *)backend;
    while (!self->broken) {
        struct io_uring_cqe *ended = NULL;
        int result = io_uring_sq_ready(&self->ring) ? io_uring_submit(&self->ring) : 0;
        if (result >= 0)
            result = wait ? io_uring_wait_cqe(&self->ring, &ended)
                          : io_uring_peek_cqe(&self->ring, &ended);
        if (result == 0) {
            hr_read *read = hand_back(self, ended->user_data, ended->res);
            io_uring_cqe_seen(&self->ring, ended);
            return read;
        }
        if (result != -EINTR && result != -EAGAIN)
            self->broken = -result;
        else if (!wait)
            return NULL;
    }
    for (uint64_t place = 0; place < HR_MOST_READS_AT_ONCE; place++)
        if (self->running[place])
            return hand_back(self, place, -self->broken);
    return NULL;
}

static void close_ring(hr_read_backend *backend) {
    io_uring_queue_exit(&((ring_reader *)backend)->ring);
    free(backend);
}

hr_read_backend *hr_read_ring_open(int fd, hr_error *err) {
    ring_reader *self = calloc(1, sizeof *self);
    int result = self ? io_uring_queue_init(HR_MOST_READS_AT_ONCE, &self->ring, 0) : -ENOMEM;
    // That feature came with plain reads, in Linux 5.6.
    if (result == 0 && !(self->ring.features & IORING_FEAT_RW_CUR_POS)) {
        io_uring_queue_exit(&self->ring);
        result = -ENOSYS;
    }
    if (result < 0) {
        free(self);
        hr_error_set(err, HR_FAILURE, "io_uring is not available (%s)", strerror(-result));
        return NULL;
    }
    self->base = (hr_read_backend){add, reap, close_ring};
    self->fd = fd;
    return &self->base;
}
