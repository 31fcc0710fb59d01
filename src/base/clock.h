#ifndef HR_BASE_CLOCK_H
#define HR_BASE_CLOCK_H

#include <time.h>

// Seconds on a clock that never goes back, for durations.
double hr_now(void);
// Seconds since 1970, for times that other processes read.
double hr_wall_time(void);
// The end of a timed wait, on hr_now's clock: CLOCK_MONOTONIC.
struct timespec hr_time_after(double seconds);
void hr_sleep(double seconds);

#endif
