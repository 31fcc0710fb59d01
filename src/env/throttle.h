// Keeps a noisy environment from flooding the log.
#ifndef HR_ENV_THROTTLE_H
#define HR_ENV_THROTTLE_H

#include <stdbool.h>
#include <stddef.h>

// Lets `burst` lines through at once, and then one a second. Set the first two members.
typedef struct {
    const char *what; // in the plural, for "… not shown: 12"
    double burst;
    double spent, checked_at;
    size_t dropped;
} hr_throttle;

// Whether to log one more line now.
bool hr_throttle_admit(hr_throttle *throttle);
// Logs how many were dropped since the last one shown.
void hr_throttle_flush(hr_throttle *throttle);

#endif
