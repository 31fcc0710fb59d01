// All that is asked of MPI. wire_mpi.c has it, and wire_none.c stands in for a build without.
// One thread at a time may call. MPI ends the job if a transfer fails or a rank dies.
#ifndef HR_COMM_WIRE_H
#define HR_COMM_WIRE_H

#include "base/error.h"

#include <sched.h>
#include <stddef.h>

enum { HR_WIRE_TRANSFERS = 16 }; // at once

typedef struct {
    int rank, count, host_rank, host_count;
    cpu_set_t *host_cores; // of each rank on this host; the caller frees them
} hr_wire_place;

bool hr_wire_open(hr_wire_place *place, const cpu_set_t *own_cores, hr_error *err);
void hr_wire_close(void);
void hr_wire_abort(int status);

typedef enum {
    HR_WIRE_BROADCAST, // these four work on `size` bytes at `to`
    HR_WIRE_SUM_FLOATS,
    HR_WIRE_SUM_DOUBLES,
    HR_WIRE_MAX_DOUBLES,
    HR_WIRE_GATHER,    // `size` bytes from each rank to all
    HR_WIRE_TRANSPOSE, // `size` bytes from each rank to each
} hr_wire_kind;

void hr_wire_start(hr_wire_kind kind, const void *from, void *to, int size);
// Advances the transfers, and returns whether all have ended.
bool hr_wire_poll(void);

// Beside the collectives, to rank 0: a failure, or with HR_OK a sign of life. It must stay in
// place.
void hr_wire_send_notice(const hr_error *notice);
// Gives the rank that sent one, or -1. It also advances what was sent.
int hr_wire_take_notice(hr_error *notice);

#endif
