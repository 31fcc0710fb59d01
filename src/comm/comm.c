#include "base/clock.h"
#include "base/pool.h"
#include "comm/comm_state.h"

#include <stdlib.h>
#include <time.h>

// MPI counts in an int, and sums through a buffer of the piece's size.
enum { PIECE_BYTES = 1 << 20, PIECES_AT_ONCE = 4, NUMBERS_AT_ONCE = 16 };

static const double report_grace_s = 20;

static bool start_thread(hr_comm *comm, hr_error *err) {
    comm->silent_s = calloc((size_t)comm->place.count, sizeof *comm->silent_s);
    if (!comm->silent_s)
        return hr_no_memory(err);
    pthread_condattr_t steady;
    pthread_condattr_init(&steady);
    pthread_condattr_setclock(&steady, CLOCK_MONOTONIC);
    pthread_mutex_init(&comm->lock, NULL);
    pthread_cond_init(&comm->asked, &steady);
    pthread_cond_init(&comm->answered, NULL);
    pthread_condattr_destroy(&steady);
    return pthread_create(&comm->thread, NULL, hr_comm_serve, comm) == 0 ||
           hr_fail(err, "cannot start the thread that joins the ranks");
}

bool hr_comm_open(hr_comm **out, double most_silence_s, hr_error *err) {
    *out = NULL;
    if (hr_launched_ranks() == 1)
        return true;
    hr_comm *comm = calloc(1, sizeof *comm);
    cpu_set_t cores;
    CPU_ZERO(&cores);
    sched_getaffinity(0, sizeof cores, &cores);
    if (!(comm || hr_no_memory(err)) || !hr_mpi_open(&comm->place, &cores, err)) {
        free(comm);
        return false;
    }
    comm->most_silence_s = most_silence_s;
    comm->cores = hr_share_of_cores(&comm->place);
    free(comm->place.host_cores);
    comm->place.host_cores = NULL;
    bool alone = comm->place.count == 1;
    if (!alone && start_thread(comm, err)) {
        *out = comm;
        return true;
    }
    free(comm->silent_s);
    free(comm);
    if (alone)
        hr_mpi_close();
    return alone;
}

void hr_comm_abandon(hr_comm *comm) {
    if (!comm)
        return;
    pthread_mutex_lock(&comm->lock);
    comm->closing = true;
    pthread_cond_signal(&comm->asked);
    while (!comm->ended)
        pthread_cond_wait(&comm->answered, &comm->lock);
    pthread_mutex_unlock(&comm->lock);
}

void hr_comm_close(hr_comm *comm) {
    if (!comm)
        return;
    hr_comm_abandon(comm);
    pthread_join(comm->thread, NULL);
    pthread_cond_destroy(&comm->asked);
    pthread_cond_destroy(&comm->answered);
    pthread_mutex_destroy(&comm->lock);
    free(comm->silent_s);
    free(comm);
    hr_mpi_close();
}

void hr_comm_abort(hr_comm *comm, hr_status status) {
    hr_comm_abandon(comm);
    if (comm)
        hr_mpi_abort((int)status);
}

int hr_comm_rank(const hr_comm *comm) {
    return comm ? comm->place.rank : 0;
}

int hr_comm_count(const hr_comm *comm) {
    return comm ? comm->place.count : 1;
}

int hr_comm_count_on_host(const hr_comm *comm) {
    return comm ? comm->place.host_count : 1;
}

int hr_comm_cores(const hr_comm *comm) {
    return comm ? comm->cores : hr_core_count();
}

hr_ticket hr_comm_start(hr_comm *comm, hr_operation operation) {
    pthread_mutex_lock(&comm->lock);
    while (!comm->ended && comm->issued - comm->done == HR_COMM_QUEUE)
        pthread_cond_wait(&comm->answered, &comm->lock);
    comm->queue[comm->issued % HR_COMM_QUEUE] = operation;
    hr_ticket ticket = ++comm->issued;
    pthread_cond_signal(&comm->asked);
    pthread_mutex_unlock(&comm->lock);
    return ticket;
}

void hr_comm_wait(hr_comm *comm, hr_ticket ticket) {
    if (!comm)
        return;
    double start = hr_now();
    pthread_mutex_lock(&comm->lock);
    while (!comm->ended && comm->done < ticket && comm->done < comm->issued)
        pthread_cond_wait(&comm->answered, &comm->lock);
    comm->times.waited_s += hr_now() - start;
    pthread_mutex_unlock(&comm->lock);
}

static hr_ticket start_in_place(hr_comm *comm, hr_mpi_kind kind, void *bytes, size_t size) {
    hr_operation operation = {.kind = kind,
                              .whole = bytes,
                              .size = size,
                              .piece = PIECE_BYTES,
                              .at_once = PIECES_AT_ONCE};
    return comm && size ? hr_comm_start(comm, operation) : 0;
}

void hr_comm_broadcast(hr_comm *comm, void *bytes, size_t size) {
    hr_comm_wait(comm, start_in_place(comm, HR_MPI_BROADCAST, bytes, size));
}

void hr_comm_sum(hr_comm *comm, double *values, size_t count) {
    hr_comm_wait(comm, start_in_place(comm, HR_MPI_SUM_DOUBLES, values, count * sizeof *values));
}

void hr_comm_sum_each(hr_comm *comm, double *const *values, size_t count) {
    double packed[NUMBERS_AT_ONCE];
    for (size_t first = 0; comm && first < count; first += NUMBERS_AT_ONCE) {
        size_t some = count - first < NUMBERS_AT_ONCE ? count - first : NUMBERS_AT_ONCE;
        for (size_t i = 0; i < some; i++)
            packed[i] = *values[first + i];
        hr_comm_sum(comm, packed, some);
        for (size_t i = 0; i < some; i++)
            *values[first + i] = packed[i];
    }
}

double hr_comm_max(hr_comm *comm, double value) {
    hr_comm_wait(comm, start_in_place(comm, HR_MPI_MAX_DOUBLES, &value, sizeof value));
    return value;
}

void hr_comm_begin_sum(hr_comm *comm, float *values, size_t count) {
    if (!comm)
        return;
    comm->sum = values;
    comm->unsummed = count;
}

void hr_comm_sum_from(hr_comm *comm, size_t first) {
    if (!comm || first >= comm->unsummed)
        return;
    start_in_place(comm, HR_MPI_SUM_FLOATS, comm->sum + first,
                   (comm->unsummed - first) * sizeof(float));
    comm->unsummed = first;
}

void hr_comm_finish_sum(hr_comm *comm) {
    hr_comm_sum_from(comm, 0);
    hr_comm_wait(comm, UINT64_MAX);
}

hr_comm_times hr_comm_time(hr_comm *comm) {
    if (!comm)
        return (hr_comm_times){0};
    pthread_mutex_lock(&comm->lock);
    hr_comm_times times = comm->times;
    pthread_mutex_unlock(&comm->lock);
    return times;
}

void hr_comm_relay_stop(hr_comm *comm, atomic_bool *stop) {
    if (!comm)
        return;
    pthread_mutex_lock(&comm->lock);
    comm->stop = stop;
    pthread_mutex_unlock(&comm->lock);
}

void hr_comm_report(hr_comm *comm, const hr_error *failure) {
    if (!comm)
        return;
    pthread_mutex_lock(&comm->lock);
    bool can_tell = !comm->ended;
    comm->failure = *failure;
    pthread_cond_signal(&comm->asked);
    pthread_mutex_unlock(&comm->lock);
    for (double end = hr_now() + report_grace_s; can_tell && hr_now() < end;)
        hr_sleep(1);
    hr_comm_abandon(comm);
}

bool hr_comm_check(hr_comm *comm, hr_error *err) {
    if (!comm)
        return true;
    pthread_mutex_lock(&comm->lock);
    bool ok = !comm->closing || hr_fail(err, "the ranks have stopped");
    if (comm->failure.status != HR_OK) {
        *err = comm->failure;
        ok = false;
    }
    pthread_mutex_unlock(&comm->lock);
    return ok;
}
