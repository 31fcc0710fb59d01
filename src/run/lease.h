// Renews a learner's lease from a thread of its own, so that no step is too long for it.
#ifndef HR_RUN_LEASE_H
#define HR_RUN_LEASE_H

#include "run/fence.h"
#include "store/store.h"

#include <pthread.h>
#include <semaphore.h>

// The caller sets the first four.
typedef struct {
    const hr_run_config *config;
    hr_store *store; // without patience; the thread uses it for as long as it runs
    const hr_fence *fence;
    atomic_bool *stop; // which is set when the lease is lost

    atomic_bool lost;
    bool keeping;
    pthread_t thread;
    sem_t ending;
} hr_lease;

// How often a learner renews the lease, and a standby asks for it.
double hr_lease_interval(const hr_run_config *config);
// Once. Sets `lost` if another learner has taken over.
bool hr_lease_renew(hr_lease *lease, hr_error *err);
bool hr_lease_keep(hr_lease *lease, hr_error *err);
// Ends the thread, if there is one.
void hr_lease_stop_keeping(hr_lease *lease);

#endif
