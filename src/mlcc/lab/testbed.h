// Senders, a router with a bottleneck, and receivers, each a network namespace. They have no names,
// and so go with this process. For a process with one thread.
#ifndef HR_MLCC_LAB_TESTBED_H
#define HR_MLCC_LAB_TESTBED_H

#include "base/error.h"

#include <stdint.h>

typedef struct {
    double bits_per_s;
    int queue;        // packets
    bool default_tcp; // or else the least timeout is 10 ms, and no connection remembers another
} hr_bottleneck;

typedef enum { HR_AT_HOME, HR_AT_SENDERS, HR_AT_ROUTER, HR_AT_RECEIVERS, HR_PLACES } hr_place;

typedef struct {
    int namespaces[HR_PLACES];
} hr_testbed;

// Close it after a failure too.
bool hr_testbed_open(hr_testbed *testbed, const hr_bottleneck *bottleneck, hr_error *err);
void hr_testbed_close(hr_testbed *testbed);

// What a lone job can hope for, after the headers.
double hr_bottleneck_bytes_per_s(const hr_bottleneck *bottleneck);

// A connection through the bottleneck, whose ends do not block. `algorithm` may be NULL. The caller
// closes whichever end is not -1.
bool hr_testbed_connect(const hr_testbed *testbed, const char *algorithm, int *sender,
                        int *receiver, hr_error *err);
// The packets that the bottleneck has dropped so far.
bool hr_testbed_drops(const hr_testbed *testbed, int64_t *drops, hr_error *err);

#endif
