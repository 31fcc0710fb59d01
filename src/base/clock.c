#include "base/clock.h"

#include <time.h>

static double read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

double hr_now(void) {
    return read_clock(CLOCK_MONOTONIC);
}

double hr_wall_time(void) {
    return read_clock(CLOCK_REALTIME);
}

void hr_sleep(double seconds) {
    time_t whole = (time_t)seconds;
    struct timespec time = {whole, (long)((seconds - (double)whole) * 1e9)};
    nanosleep(&time, NULL);
}
