#ifndef HR_BASE_CLOCK_H
#define HR_BASE_CLOCK_H

// Seconds on a clock that never goes back, for durations.
double hr_now(void);
// Seconds since 1970, for times that other processes read.
double hr_wall_time(void);
void hr_sleep(double seconds);

#endif
