// It never opens, so nothing else is ever called.
#include "comm/mpi_calls.h"

bool hr_mpi_open(hr_mpi_place *place, const cpu_set_t *own_cores, hr_error *err) {
    (void)place, (void)own_cores;
    return hr_reject(err, "this is one of several ranks, but the build has no MPI; install Open "
                          "MPI (libopenmpi-dev) and build again, or start a single learner");
}

void hr_mpi_close(void) {
}

void hr_mpi_abort(int status) {
    (void)status;
}

void hr_mpi_start(hr_mpi_kind kind, const void *from, void *to, int size) {
    (void)kind, (void)from, (void)to, (void)size;
}

bool hr_mpi_poll(void) {
    return true;
}

void hr_mpi_send_notice(const hr_error *notice) {
    (void)notice;
}

int hr_mpi_take_notice(hr_error *notice) {
    (void)notice;
    return -1;
}
