#include "base/reader_backend.h"

hr_read_backend *hr_read_ring_open(int fd, hr_error *err) {
    (void)fd;
    hr_error_set(err, HR_FAILURE, "this build has no io_uring (it needs liburing-dev)");
    return NULL;
}
