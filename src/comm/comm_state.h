// What the files of the comm share.
#ifndef HR_COMM_COMM_STATE_H
#define HR_COMM_COMM_STATE_H

#include "comm/comm.h"
#include "comm/mpi_calls.h"

#include <pthread.h>

enum { HR_COMM_QUEUE = 256 };

// An operation is done in pieces of `piece` bytes, `at_once` at a time. The kinds that move blocks
// have a piece for each stripe, with a block from each rank, and this rank's in `held`.
typedef struct {
    hr_mpi_kind kind;
    uint8_t *whole, *held, *scratch;
    size_t size, piece;
    int at_once;
} hr_operation;

struct hr_comm {
    hr_mpi_place place;
    int cores;
    float *sum;
    size_t unsummed;

    // The thread's own.
    double noticed_at, beat_at;
    double *silent_s; // of each rank, on rank 0

    double most_silence_s;
    pthread_t thread;
    pthread_mutex_t lock; // of all below
    pthread_cond_t asked, answered;
    hr_operation queue[HR_COMM_QUEUE];
    hr_ticket issued, done;
    hr_comm_times times;
    atomic_bool *stop;
    hr_error failure; // this rank's report, or on rank 0 that of another
    bool closing, ended, failure_sent;
};

hr_ticket hr_comm_start(hr_comm *comm, hr_operation operation);
// The comm's thread.
void *hr_comm_serve(void *argument);

// The number of ranks that a launcher says it has started, or 0 if only MPI can tell.
int hr_launched_ranks(void);
// Also warns of cores that the launcher's binding leaves idle.
int hr_share_of_cores(const hr_mpi_place *place);

#endif
