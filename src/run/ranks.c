#include "run/ranks.h"

#include "base/log.h"
#include "mlcc/job.h"
#include "run/replica.h"

#include <math.h>
#include <stdlib.h>

// A rank that hangs must end the job, or the leader would keep its lease and train nothing.
static const double least_silence_s = 5;

static bool enter_mlcc(hr_run_config *config, hr_error *err) {
    return !config->mlcc || getenv(HR_MLCC_VARIABLE) ||
           (hr_mlcc_open(&config->mlcc_job, &(hr_mlcc_options){.label = config->run}, err) &&
            hr_mlcc_enter(config->mlcc_job, err));
}

bool hr_ranks_join(hr_run_config *config, hr_error *err) {
    hr_error lack;
    bool entered = enter_mlcc(config, &lack); // before MPI makes its sockets
    if (!hr_comm_open(&config->comm, fmax(least_silence_s, config->fleet.lease_s), err))
        return false;
    int count = hr_ranks_count(config), own = hr_ranks_own(config);
    // The lowest of the ranks that lack it speaks for them all.
    if (hr_comm_max(config->comm, entered ? 0 : count - own) == count - own && !entered)
        hr_log("warning: learn.mlcc is on, but training goes on over plain TCP: %s", lack.message);
    return true;
}

int hr_ranks_own(const hr_run_config *config) {
    return hr_comm_rank(config->comm);
}

int hr_ranks_count(const hr_run_config *config) {
    return hr_comm_count(config->comm);
}

int hr_ranks_cores(const hr_run_config *config) {
    return hr_comm_cores(config->comm);
}

static bool check_memory(const hr_run_config *config, size_t bytes, size_t available,
                         hr_error *err) {
    int ranks = hr_comm_count_on_host(config->comm);
    return bytes <= available / (size_t)ranks ||
           hr_fail(err,
                   "its host has %d of the ranks, which need %.1f GiB of memory each, but only "
                   "%.1f are free; %sstart fewer on a host, or choose a smaller model",
                   ranks, hr_gibibytes(bytes), hr_gibibytes(available),
                   config->shard ? "" : "set learn.shard=true, ");
}

bool hr_ranks_follow(hr_run_config *config, int threads, atomic_bool *stop, hr_error *err) {
    hr_pool *pool = NULL;
    hr_replica replica = {0};
    size_t bytes, available = hr_memory_available();
    hr_comm_relay_stop(config->comm, stop);
    hr_log_mute(true); // the leader says the same
    bool ok = hr_pool_open(&pool, threads, -1, err) &&
              hr_replica_open(&replica, config, hr_pool_team(pool, 0), &bytes, err) &&
              check_memory(config, bytes, available, err) && hr_replica_follow(&replica, err);
    hr_log_mute(false);
    if (!ok)
        hr_comm_report(config->comm, err);
    hr_replica_close(&replica);
    hr_pool_close(pool);
    return ok;
}

// The leader prints the failures of all. A follower gets here with one only if the leader did not
// answer, or if it came before any work, when the leader has it too.
bool hr_ranks_leave(hr_run_config *config, const hr_error *failure) {
    hr_comm *comm = config->comm;
    int rank = hr_comm_rank(comm);
    hr_error late;
    if (comm && rank == 0 && !failure && !hr_replica_dismiss(comm, &late))
        failure = &late;
    if (comm && failure) {
        if (rank > 0) {
            hr_comm_report(comm, failure);
            hr_log("error: rank %d: %s", rank, failure->message);
        } else {
            hr_log("error: %s", failure->message);
        }
        hr_comm_abort(comm, failure->status);
        return false;
    }
    hr_comm_close(comm);
    config->comm = NULL;
    hr_mlcc_close(config->mlcc_job);
    config->mlcc_job = NULL;
    return failure != NULL;
}
