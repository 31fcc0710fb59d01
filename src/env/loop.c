#include "env/loop.h"

#include <fcntl.h>
#include <math.h>
#include <unistd.h>

// libuv aborts on closing a descriptor below 3, which it gets if we were started with one closed.
static void occupy_standard_descriptors(void) {
    int fd;
    do
        fd = open("/dev/null", O_RDWR);
    while (fd >= 0 && fd <= STDERR_FILENO);
    if (fd >= 0)
        close(fd);
}

bool hr_event_loop_open(hr_event_loop *loop, hr_error *err) {
    occupy_standard_descriptors();
    int failure = uv_loop_init(&loop->uv);
    if (failure)
        return hr_fail(err, "cannot make an event loop: %s", uv_strerror(failure));
    uv_timer_init(&loop->uv, &loop->alarm);
    return true;
}

// An alarm may fire before libuv goes to sleep, and would then wake no one.
static void ring(uv_timer_t *alarm) {
    uv_stop(alarm->loop);
}

void hr_event_loop_turn(hr_event_loop *loop, double seconds) {
    uint64_t milliseconds = (uint64_t)ceil(seconds * 1000);
    uv_update_time(&loop->uv);
    if (milliseconds)
        uv_timer_start(&loop->alarm, ring, milliseconds, 0);
    uv_run(&loop->uv, milliseconds ? UV_RUN_ONCE : UV_RUN_NOWAIT);
    uv_timer_stop(&loop->alarm);
}

void hr_event_loop_close(hr_event_loop *loop) {
    uv_close((uv_handle_t *)&loop->alarm, NULL);
    while (uv_run(&loop->uv, UV_RUN_DEFAULT))
        continue;
    uv_loop_close(&loop->uv);
}
