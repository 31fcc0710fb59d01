// RUN/lock, by which the learners of a folder see each other. A process holds its locks until it
// ends, frozen or not, so they tell who is alive and never who may write.
#ifndef HR_RUN_LOCK_H
#define HR_RUN_LOCK_H

#include "base/error.h"

#include <stdint.h>

// Start from hr_run_lock_make.
typedef struct {
    int fd;          // or -1
    uint64_t worker; // this process, to the lease and to the other learners
} hr_run_lock;

// The worker is random, but for the bits that tell of the kernel that it runs on.
bool hr_run_lock_make(hr_run_lock *lock, hr_error *err);
// Makes the folder if need be. With `alone` it is refused if any learner has the folder, and keeps
// others out until it is shared. Otherwise it waits up to `patience_s` for such a one.
bool hr_run_lock_take(hr_run_lock *lock, const char *folder, bool alone, double patience_s,
                      hr_error *err);
void hr_run_lock_share(const hr_run_lock *lock);
// Ends the time, since the lock was taken, in which the run counts as starting.
void hr_run_lock_end_start(const hr_run_lock *lock);
void hr_run_lock_release(hr_run_lock *lock);
bool hr_run_reject_in_use(const char *folder, hr_error *err);

// Notes this worker as the last to ask for the lease, and gives the one before it, or 0.
uint64_t hr_run_lock_swap_asker(const hr_run_lock *lock);
// Whether two workers are certain to see each other's locks, which some disks keep to each host.
bool hr_run_lock_are_near(uint64_t worker, uint64_t other);

// These take no lock, which could turn away a `train` that is just starting.
bool hr_run_lock_is_alive(const char *folder, uint64_t worker);
bool hr_run_lock_is_starting(const char *folder);

#endif
