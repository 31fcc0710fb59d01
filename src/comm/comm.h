// Collectives between the learner's ranks. A thread of its own runs them in the order of the calls,
// so they advance while the caller computes; every rank must make the same calls. A rank that
// waits sleeps. With NULL, which is a lone learner, each does what it would among one rank.
#ifndef HR_COMM_COMM_H
#define HR_COMM_COMM_H

#include "base/error.h"

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

typedef struct hr_comm hr_comm;

// Gives NULL unless a launcher started this process as one of several ranks. One whose thread rank
// 0 does not hear from for `most_silence_s` counts as failed.
bool hr_comm_open(hr_comm **out, double most_silence_s, hr_error *err);
// On all ranks.
void hr_comm_close(hr_comm *comm);
// Ends every rank, this one too, with the status.
void hr_comm_abort(hr_comm *comm, hr_status status);

int hr_comm_rank(const hr_comm *comm);
int hr_comm_count(const hr_comm *comm);
int hr_comm_count_on_host(const hr_comm *comm);
// This rank's share of the cores that it may use.
int hr_comm_cores(const hr_comm *comm);

// These return when they are done. A broadcast is from rank 0.
void hr_comm_broadcast(hr_comm *comm, void *bytes, size_t size);
void hr_comm_sum(hr_comm *comm, double *values, size_t count);
// For numbers that lie apart.
void hr_comm_sum_each(hr_comm *comm, double *const *values, size_t count);
double hr_comm_max(hr_comm *comm, double value);

// Sums an array over the ranks in place, from its end, as more and more of it becomes final.
void hr_comm_begin_sum(hr_comm *comm, float *values, size_t count);
// The values from `first` on are final, and must be left alone until the sum is finished.
void hr_comm_sum_from(hr_comm *comm, size_t first);
// Also waits for all else that was started.
void hr_comm_finish_sum(hr_comm *comm);

// Of an operation that was started. Later ones have higher tickets, and 0 needs no wait.
typedef uint64_t hr_ticket;
void hr_comm_wait(hr_comm *comm, hr_ticket ticket);

// Seconds so far in which operations were under way, and in which the caller waited for them.
typedef struct {
    double active_s, waited_s;
} hr_comm_times;

hr_comm_times hr_comm_time(hr_comm *comm);

// Once any rank's flag is set, so is that of rank 0. It must outlive the comm.
void hr_comm_relay_stop(hr_comm *comm, atomic_bool *stop);
// From here on every operation returns at once, with results that mean nothing, and no buffer is
// touched. For a rank that has failed, before it frees them.
void hr_comm_abandon(hr_comm *comm);
// The same on a rank other than 0, after telling rank 0 and giving it time to end the job.
void hr_comm_report(hr_comm *comm, const hr_error *failure);
// Fails once the comm is abandoned. On rank 0 a report does that, and gives the message. Call it
// before relying on results.
bool hr_comm_check(hr_comm *comm, hr_error *err);

#endif
