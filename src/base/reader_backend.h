// The two ways in which a reader gets its reads done.
#ifndef HR_BASE_READER_BACKEND_H
#define HR_BASE_READER_BACKEND_H

#include "base/reader.h"

enum { HR_MOST_READS_AT_ONCE = 64 };

// A read is taken up from its `done` bytes, and may come back before it is whole.
typedef struct hr_read_backend {
    void (*add)(struct hr_read_backend *backend, hr_read *read);
    // Starts what was added, and gives one that has come back, or NULL if it need not wait.
    hr_read *(*reap)(struct hr_read_backend *backend, bool wait);
    void (*close)(struct hr_read_backend *backend);
} hr_read_backend;

// Each gives NULL with the reason, to be shown as it is.
hr_read_backend *hr_read_ring_open(int fd, hr_error *err);
hr_read_backend *hr_read_threads_open(int fd, hr_error *err);

// What one system call should ask for.
static inline size_t hr_read_next_size(const hr_read *read) {
    size_t rest = read->size - read->done, most = 64 << 20;
    return rest < most ? rest : most;
}

enum { HR_READ_CUT_OFF = -1 }; // as a cause

// `result` is a count of bytes, or minus an errno.
void hr_read_advance(hr_read *read, int64_t result);

#endif
