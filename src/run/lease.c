#include "run/lease.h"

#include "base/clock.h"

#include <math.h>

enum { RENEWALS_A_LEASE = 5 };

static const double longest_interval_s = 1;

double hr_lease_interval(const hr_run_config *config) {
    return fmin(config->fleet.lease_s / RENEWALS_A_LEASE, longest_interval_s);
}

// The store would give the lease back once the successor has left too, so the fence is asked first.
bool hr_lease_renew(hr_lease *lease, hr_error *err) {
    const hr_run_config *config = lease->config;
    bool held = false;
    if (!atomic_load(&lease->lost) && !hr_fence_is_taken(lease->fence) &&
        !hr_store_lease(lease->store, config->worker, config->fleet.lease_s, &held, err))
        return false;
    if (!held) {
        atomic_store(&lease->lost, true);
        atomic_store(lease->stop, true);
    }
    return true;
}

static bool await_ending(hr_lease *lease) {
    struct timespec until = hr_time_after(hr_lease_interval(lease->config));
    return sem_clockwait(&lease->ending, CLOCK_MONOTONIC, &until) == 0;
}

// A lease that ran out while the store was down is still there to renew, unless another took it.
static void *keep(void *argument) {
    hr_lease *lease = argument;
    hr_error ignored; // the learner meets the same fault, and knows how long to bear with it
    while (!await_ending(lease) && !atomic_load(&lease->lost))
        hr_lease_renew(lease, &ignored);
    return NULL;
}

bool hr_lease_keep(hr_lease *lease, hr_error *err) {
    sem_init(&lease->ending, 0, 0);
    lease->keeping = pthread_create(&lease->thread, NULL, keep, lease) == 0;
    return lease->keeping || hr_fail(err, "cannot start a thread; ask for fewer with --threads");
}

void hr_lease_stop_keeping(hr_lease *lease) {
    if (!lease->keeping)
        return;
    sem_post(&lease->ending);
    pthread_join(lease->thread, NULL);
    sem_destroy(&lease->ending);
    lease->keeping = false;
}
