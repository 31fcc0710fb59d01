#include "base/reader_backend.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

// They sleep on the disk, and take no core from those that compute.
enum { THREADS = 4 };

typedef struct {
    hr_read *first, *last;
    pthread_cond_t filled;
} queue;

typedef struct {
    hr_read_backend base;
    int fd, started;
    bool closing;
    pthread_t threads[THREADS];
    pthread_mutex_t lock;
    queue asked, ended;
} thread_reader;

static void push(thread_reader *self, queue *to, hr_read *read) {
    read->next = NULL;
    pthread_mutex_lock(&self->lock);
    *(to->first ? &to->last->next : &to->first) = read;
    to->last = read;
    pthread_cond_signal(&to->filled);
    pthread_mutex_unlock(&self->lock);
}

static hr_read *pop(thread_reader *self, queue *from, bool wait) {
    pthread_mutex_lock(&self->lock);
    while (wait && !from->first && !self->closing)
        pthread_cond_wait(&from->filled, &self->lock);
    hr_read *read = from->first;
    if (read)
        from->first = read->next;
    pthread_mutex_unlock(&self->lock);
    return read;
}

static void *serve(void *argument) {
    thread_reader *self = argument;
    for (hr_read *read; (read = pop(self, &self->asked, true));) {
        ssize_t size = pread(self->fd, read->buffer + read->done, hr_read_next_size(read),
                             (off_t)(read->offset + read->done));
        hr_read_advance(read, size < 0 ? -errno : size);
        push(self, &self->ended, read);
    }
    return NULL;
}

static void add(hr_read_backend *backend, hr_read *read) {
    thread_reader *self = (thread_reader *)backend;
    push(self, &self->asked, read);
}

static hr_read *reap(hr_read_backend *backend, bool wait) {
    thread_reader *self = (thread_reader *)backend;
    return pop(self, &self->ended, wait);
}

static void close_threads(hr_read_backend *backend) {
    thread_reader *self = (thread_reader *)backend;
    pthread_mutex_lock(&self->lock);
    self->closing = true;
    pthread_cond_broadcast(&self->asked.filled);
    pthread_mutex_unlock(&self->lock);
    for (int i = 0; i < self->started; i++)
        pthread_join(self->threads[i], NULL);
    free(self);
}

hr_read_backend *hr_read_threads_open(int fd, hr_error *err) {
    thread_reader *self = malloc(sizeof *self);
    if (self)
        *self = (thread_reader){.base = {add, reap, close_threads},
                                .fd = fd,
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .asked.filled = PTHREAD_COND_INITIALIZER,
                                .ended.filled = PTHREAD_COND_INITIALIZER};
    while (self && self->started < THREADS &&
           pthread_create(&self->threads[self->started], NULL, serve, self) == 0)
        self->started++;
    if (self && self->started)
        return &self->base;
    free(self);
    hr_error_set(err, HR_FAILURE, "cannot start a thread to read from the disk");
    return NULL;
}
