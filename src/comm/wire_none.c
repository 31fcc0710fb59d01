// It never opens, so nothing else is ever called.
#include "comm/wire.h"

bool hr_wire_open(hr_wire_place *place, const cpu_set_t *own_cores, hr_error *err) {
    (void)place, (void)own_cores;
    return hr_reject(err, "this is one of several ranks, but the build has no MPI; install Open "
                          "MPI (libopenmpi-dev) and build again, or start a single learner");
}

void hr_wire_close(void) {
}

void hr_wire_abort(int status) {
    (void)status;
}

void hr_wire_start(hr_wire_kind kind, const void *from, void *to, int size) {
    (void)kind, (void)from, (void)to, (void)size;
}

bool hr_wire_poll(void) {
    return true;
}

void hr_wire_send_notice(const hr_error *notice) {
    (void)notice;
}

int hr_wire_take_notice(hr_error *notice) {
    (void)notice;
    return -1;
}
