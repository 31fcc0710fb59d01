// When to try a server again that is down, full or slow.
#ifndef HR_ENV_RETRY_H
#define HR_ENV_RETRY_H

#include <stdint.h>

// Seconds to wait after `failures` in a row, from 1. They grow from 0.1 to 5, and `key` spreads
// them so that many episodes do not all return at once.
double hr_retry_pause(int failures, uint64_t key);

#endif
