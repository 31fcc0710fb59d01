#include "base/reader_backend.h"

#include "base/file.h"
#include "base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct hr_reader {
    hr_path path;
    int fd;
    bool direct, has_ring;
    hr_read_backend *backend;
    int running, pending;
    hr_read *first, *last; // those that wait for their turn
};

// Some file systems accept the flag, and refuse only the read.
static int open_direct(const char *path) {
    _Alignas(HR_READ_ALIGNMENT) uint8_t page[HR_READ_ALIGNMENT];
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_DIRECT);
    if (fd < 0 || pread(fd, page, sizeof page, 0) >= 0 || errno != EINVAL)
        return fd;
    close(fd);
    return -1;
}

static bool open_file(hr_reader *reader, hr_error *err) {
    const char *path = reader->path.text;
    reader->fd = open_direct(path);
    reader->direct = reader->fd >= 0;
    if (reader->direct)
        return true;
    reader->fd = open(path, O_RDONLY | O_CLOEXEC);
    if (reader->fd < 0)
        return hr_fail_errno(err, "cannot open %s", path);
    posix_fadvise(reader->fd, 0, 0, POSIX_FADV_RANDOM);
    hr_log("the file system of %s has no direct I/O, so reads pass through the page cache, which "
           "is slower",
           path);
    return true;
}

static bool open_backend(hr_reader *reader, hr_error *err) {
    reader->backend = hr_read_ring_open(reader->fd, err);
    reader->has_ring = reader->backend;
    if (reader->has_ring)
        return true;
    hr_log("%s, so threads read from the disk instead", err->message);
    reader->backend = hr_read_threads_open(reader->fd, err);
    return reader->backend;
}

bool hr_reader_open(hr_reader **out, const char *path, hr_error *err) {
    hr_reader *reader = *out = calloc(1, sizeof *reader);
    if (!reader)
        return hr_no_memory(err);
    reader->path = hr_path_format("%s", path);
    if (open_file(reader, err) && open_backend(reader, err))
        return true;
    hr_reader_close(reader);
    *out = NULL;
    return false;
}

const char *hr_reader_method(const hr_reader *reader) {
    static const char *const names[2][2] = {{"threads, buffered", "threads, direct"},
                                            {"io_uring, buffered", "io_uring, direct"}};
    return names[reader->has_ring][reader->direct];
}

static void start_next(hr_reader *reader) {
    for (; reader->first && reader->running < HR_MOST_READS_AT_ONCE; reader->running++) {
        hr_read *read = reader->first;
        reader->first = read->next;
        reader->backend->add(reader->backend, read);
    }
}

void hr_reader_add(hr_reader *reader, hr_read *read) {
    read->pending = true;
    read->done = 0;
    read->cause = 0;
    read->next = NULL;
    *(reader->first ? &reader->last->next : &reader->first) = read;
    reader->last = read;
    reader->pending++;
    start_next(reader);
}

// Only the end of the file makes a read stop within a block.
void hr_read_advance(hr_read *read, int64_t result) {
    if (result < 0) {
        read->cause = result == -EINTR || result == -EAGAIN ? 0 : (int)-result;
        return;
    }
    read->done += (size_t)result;
    if (read->done < read->needed && (result == 0 || read->done % HR_READ_ALIGNMENT))
        read->cause = HR_READ_CUT_OFF;
}

static bool reap(hr_reader *reader, bool wait) {
    hr_read *read = reader->backend ? reader->backend->reap(reader->backend, wait) : NULL;
    if (!read)
        return false;
    if (!read->cause && read->done < read->needed) {
        reader->backend->add(reader->backend, read);
        return true;
    }
    if (!reader->direct)
        posix_fadvise(reader->fd, (off_t)read->offset, (off_t)read->size, POSIX_FADV_DONTNEED);
    read->pending = false;
    reader->running--, reader->pending--;
    start_next(reader);
    return true;
}

int hr_reader_poll(hr_reader *reader) {
    while (reader->pending && reap(reader, false))
        continue;
    return reader->pending;
}

void hr_reader_wait(hr_reader *reader, const hr_read *read) {
    while (read->pending)
        reap(reader, true);
}

bool hr_reader_check(const hr_reader *reader, const hr_read *read, hr_error *err) {
    if (read->cause == HR_READ_CUT_OFF)
        return hr_fail(err,
                       "%s was cut off while it was in use: it ends before byte %zu; restore it",
                       reader->path.text, read->offset + read->needed);
    return !read->cause ||
           hr_fail(err, "cannot read %s at byte %zu: %s; check its disk", reader->path.text,
                   read->offset + read->done, strerror(read->cause));
}

void hr_reader_close(hr_reader *reader) {
    if (!reader)
        return;
    while (reader->pending)
        reap(reader, true);
    if (reader->backend)
        reader->backend->close(reader->backend);
    if (reader->fd >= 0)
        close(reader->fd);
    free(reader);
}
