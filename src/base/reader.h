// Reads stretches of one large file while the caller computes: through io_uring and past the page
// cache where the system allows, and otherwise with threads. For one thread at a time.
#ifndef HR_BASE_READER_H
#define HR_BASE_READER_H

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

enum { HR_READ_ALIGNMENT = 4096 };

typedef struct hr_reader hr_reader;

// The first three are multiples of the alignment. What the caller needs of the buffer is from
// `skip` to `needed`, and the file may end there.
typedef struct hr_read {
    uint8_t *buffer;
    size_t offset, size, skip, needed;
    bool pending; // the reader owns it
    // The reader's own.
    size_t done;
    int cause; // an errno
    struct hr_read *next;
} hr_read;

static inline size_t hr_read_round_up(size_t size) {
    return (size + HR_READ_ALIGNMENT - 1) / HR_READ_ALIGNMENT * HR_READ_ALIGNMENT;
}

// Logs what the system lacks.
bool hr_reader_open(hr_reader **out, const char *path, hr_error *err);
// Waits for the reads that are pending. NULL is allowed.
void hr_reader_close(hr_reader *reader);
// Such as "io_uring, direct".
const char *hr_reader_method(const hr_reader *reader);

// It may not begin until the next of the two calls below.
void hr_reader_add(hr_reader *reader, hr_read *read);
// Notes which have ended, and returns how many are pending.
int hr_reader_poll(hr_reader *reader);
void hr_reader_wait(hr_reader *reader, const hr_read *read);
// For one that has ended. It fails if that did, or was short.
bool hr_reader_check(const hr_reader *reader, const hr_read *read, hr_error *err);

#endif
