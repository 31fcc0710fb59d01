// The comm's thread. MPI advances only within its calls and would spin in those that block, so this
// polls: at once while bytes move, and ever more seldom while they do not.
#include "base/clock.h"
#include "comm/comm_state.h"
#include "nn/view.h"

#include <math.h>
#include <string.h>
#include <time.h>

static const double working_poll_s = 20e-6; // a poll that takes longer has moved bytes
static const double eager_s = 30e-6, pause_share = 0.02, longest_pause_s = 0.02;
static const double notice_interval_s = 0.05, beat_interval_s = 0.25;

static void send_notice(hr_comm *comm, double now) {
    static const hr_error alive = {0}, stopping = {.message = "stop"};
    hr_error ignored;
    hr_mpi_take_notice(&ignored); // to advance the earlier ones
    if (comm->failure.status != HR_OK && !comm->failure_sent) {
        hr_mpi_send_notice(&comm->failure);
        comm->failure_sent = true;
    } else if (now > comm->beat_at + beat_interval_s) {
        hr_mpi_send_notice(comm->stop && atomic_load(comm->stop) ? &stopping : &alive);
        comm->beat_at = now;
    }
}

// Time in which this rank stood still itself does not count as another's silence.
static void take_notices(hr_comm *comm, double passed_s) {
    hr_error notice;
    for (int sender; !comm->closing && (sender = hr_mpi_take_notice(&notice)) >= 0;) {
        comm->silent_s[sender] = 0;
        if (notice.status != HR_OK) {
            hr_error_set(&comm->failure, notice.status, "rank %d: %s", sender, notice.message);
            comm->closing = true;
        } else if (notice.message[0] && comm->stop) {
            atomic_store(comm->stop, true);
        }
    }
    for (int rank = 1; !comm->closing && rank < comm->place.count; rank++) {
        comm->silent_s[rank] += fmin(passed_s, beat_interval_s);
        comm->closing = comm->silent_s[rank] > comm->most_silence_s;
        if (comm->closing)
            hr_error_set(&comm->failure, HR_FAILURE,
                         "rank %d has been silent for %g s, so it is frozen or cut off; start the "
                         "job again, or raise fleet.lease",
                         rank, comm->most_silence_s);
    }
}

// Returns whether the comm goes on.
static bool trade_notices(hr_comm *comm) {
    double now = hr_now(), passed_s = now - comm->noticed_at;
    if (passed_s < notice_interval_s)
        return true;
    comm->noticed_at = now;
    pthread_mutex_lock(&comm->lock);
    if (comm->place.rank > 0)
        send_notice(comm, now);
    else
        take_notices(comm, passed_s);
    bool open = !comm->closing;
    pthread_mutex_unlock(&comm->lock);
    return open;
}

static double thread_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

// False if the comm was abandoned meanwhile.
static bool await_transfers(hr_comm *comm) {
    double moved_at = hr_now();
    while (trade_notices(comm)) {
        double start = thread_time();
        if (hr_mpi_poll())
            return true;
        double now = hr_now();
        // The first poll after a long sleep is slow for other reasons.
        if (thread_time() - start > working_poll_s + pause_share * pause_share * (now - moved_at))
            moved_at = now;
        if (now > moved_at + eager_s)
            hr_sleep(fmin(longest_pause_s, eager_s + pause_share * (now - moved_at)));
    }
    return false;
}

static void start_piece(const hr_operation *job, size_t first, size_t at, size_t ranks) {
    size_t left = job->size - at, block = job->piece / ranks;
    if (job->kind == HR_MPI_GATHER)
        hr_mpi_start(job->kind, job->held + at / ranks, job->whole + at, (int)block);
    else if (job->kind == HR_MPI_TRANSPOSE)
        hr_mpi_start(job->kind, job->whole + at, job->scratch + (at - first), (int)block);
    else
        hr_mpi_start(job->kind, NULL, job->whole + at,
                     (int)(left < job->piece ? left : job->piece));
}

static void add_blocks(const hr_operation *job, size_t first, size_t end, size_t ranks) {
    size_t block = job->piece / ranks;
    for (size_t at = first; at < end; at += block)
        hr_add_scaled((float *)(job->held + at / job->piece * block),
                      (const float *)(job->scratch + (at - first)), 1,
                      (int)(block / sizeof(float)));
    memset(job->whole + first, 0, end - first);
}

static bool perform(hr_comm *comm, const hr_operation *job) {
    size_t ranks = (size_t)comm->place.count;
    for (size_t at = 0; at < job->size;) {
        size_t first = at;
        for (int i = 0; i < job->at_once && at < job->size; i++, at += job->piece)
            start_piece(job, first, at, ranks);
        if (!await_transfers(comm))
            return false;
        if (job->kind == HR_MPI_TRANSPOSE)
            add_blocks(job, first, at, ranks);
    }
    return true;
}

static void idle(hr_comm *comm) {
    struct timespec until = hr_time_after(notice_interval_s);
    pthread_cond_timedwait(&comm->asked, &comm->lock, &until);
}

void *hr_comm_serve(void *argument) {
    hr_comm *comm = argument;
    pthread_mutex_lock(&comm->lock);
    while (!comm->closing) {
        if (comm->done == comm->issued) {
            idle(comm);
            pthread_mutex_unlock(&comm->lock);
            trade_notices(comm);
            pthread_mutex_lock(&comm->lock);
            continue;
        }
        hr_operation job = comm->queue[comm->done % HR_COMM_QUEUE];
        pthread_mutex_unlock(&comm->lock);
        double start = hr_now();
        bool performed = perform(comm, &job);
        pthread_mutex_lock(&comm->lock);
        comm->times.active_s += hr_now() - start;
        comm->done += performed;
        pthread_cond_broadcast(&comm->answered);
    }
    comm->ended = true;
    pthread_cond_broadcast(&comm->answered);
    pthread_mutex_unlock(&comm->lock);
    return NULL;
}
