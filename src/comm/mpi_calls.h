// All that is asked of MPI. mpi_calls.c has it, and mpi_absent.c stands in for a build without.
// One thread at a time may call. MPI ends the job if a transfer fails or a rank dies.
#ifndef HR_COMM_MPI_CALLS_H
#define HR_COMM_MPI_CALLS_H

#include "base/error.h"

#include <sched.h>
#include <stddef.h>

enum { HR_MPI_TRANSFERS = 16 }; // at once

typedef struct {
    int rank, count, host_rank, host_count;
    cpu_set_t *host_cores; // of each rank on this host; the caller frees them
} hr_mpi_place;

bool hr_mpi_open(hr_mpi_place *place, const cpu_set_t *own_cores, hr_error *err);
void hr_mpi_close(void);
void hr_mpi_abort(int status);

typedef enum {
    HR_MPI_BROADCAST, // these four work on `size` bytes at `to`
    HR_MPI_SUM_FLOATS,
    HR_MPI_SUM_DOUBLES,
    HR_MPI_MAX_DOUBLES,
    HR_MPI_GATHER,    // `size` bytes from each rank to all
    HR_MPI_TRANSPOSE, // `size` bytes from each rank to each
} hr_mpi_kind;

void hr_mpi_start(hr_mpi_kind kind, const void *from, void *to, int size);
// Advances the transfers, and returns whether all have ended.
bool hr_mpi_poll(void);

// Beside the collectives, to rank 0: a failure, or with HR_OK a sign of life. It must stay in
// place.
void hr_mpi_send_notice(const hr_error *notice);
// Gives the rank that sent one, or -1. It also advances what was sent.
int hr_mpi_take_notice(hr_error *notice);

#endif
