#include "env/code/capture.h"

#include "base/clock.h"
#include "env/group.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_OUTPUT = 1 << 16, POLL_MS = 50 };

static bool read_to_end(int fd, double seconds, const atomic_bool *abandoned, hr_buf *output,
                        hr_error *err) {
    // Counted in polls, so that time in which the run was suspended does not count.
    for (long polls = (long)(seconds * 1000 / POLL_MS); polls > 0; polls--) {
        if (abandoned && atomic_load(abandoned))
            return hr_fail(err, "the episode was abandoned");
        if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, POLL_MS) <= 0)
            continue;
        char bytes[4096];
        ssize_t size = read(fd, bytes, sizeof bytes);
        if (size == 0)
            return hr_buf_check(output, err);
        if (size < 0 && errno != EINTR)
            return hr_fail_errno(err, "cannot read a pipe");
        if (size > 0 && output->size < MAX_OUTPUT)
            hr_buf_append(output, bytes, (size_t)size);
    }
    return hr_fail(err, "it did not end within %g s", seconds);
}

// A sandbox ends by itself once its output is closed. Killing bubblewrap first would leave its
// child for init to reap, and a container may have no init that does.
static void finish(hr_process_group *group) {
    char how[64];
    double deadline = hr_now() + 2;
    while (!hr_process_group_ended(group, how, sizeof how) && hr_now() < deadline)
        hr_sleep(0.001);
    while (!hr_process_group_reap(group))
        hr_sleep(0.001);
}

static bool run_with_input(const hr_command *command, int input, double seconds,
                           const atomic_bool *abandoned, hr_buf *output, hr_error *err) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return hr_fail_errno(err, "cannot make a pipe");
    hr_process_group group;
    bool started = hr_process_group_start(&group, command, (int[]){input, ends[1], ends[1]}, err);
    close(ends[1]);
    bool ok = started && read_to_end(ends[0], seconds, abandoned, output, err);
    close(ends[0]);
    if (started)
        finish(&group);
    return ok;
}

bool hr_capture(const hr_command *command, const hr_buf *input, double seconds,
                const atomic_bool *abandoned, hr_buf *output, hr_error *err) {
    int fd = memfd_create("input", MFD_CLOEXEC);
    bool ok =
        (fd >= 0 && hr_write_all(fd, input->data, input->size) && lseek(fd, 0, SEEK_SET) == 0) ||
        hr_fail_errno(err, "cannot hold a program's input");
    ok = ok && run_with_input(command, fd, seconds, abandoned, output, err);
    if (fd >= 0)
        close(fd);
    return ok;
}

const char *hr_capture_last_line(hr_buf *output) {
    while (output->size && output->data[output->size - 1] == '\n')
        hr_buf_truncate(output, output->size - 1);
    const char *text = hr_buf_text(output), *line_end = strrchr(text, '\n');
    return line_end ? line_end + 1 : text;
}
