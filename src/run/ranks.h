// The learner's ranks. Rank 0 leads: it alone has the store, the lease and the run folder. The
// others follow its orders, and compute their share of each step.
#ifndef HR_RUN_RANKS_H
#define HR_RUN_RANKS_H

#include "run/config.h"

#include <stdatomic.h>

// Joins the ranks that mpirun or srun started, and sets config->comm. Without such a launcher, or
// with one rank, that stays NULL and MPI is not touched. Before any other thread starts.
bool hr_ranks_join(hr_run_config *config, hr_error *err);
// These two give 0 and 1 for a lone learner.
int hr_ranks_own(const hr_run_config *config);
int hr_ranks_count(const hr_run_config *config);
// The default number of threads: this rank's share of the cores that it may use.
int hr_ranks_cores(const hr_run_config *config);

// All that a rank other than 0 does: opens its share of the learner, and serves the leader's
// hr_learner_load and hr_learner_run until the leader leaves. It idles without using a core, also
// for as long as the leader stands by. A signal sets `stop`, which it passes on to the leader.
bool hr_ranks_follow(hr_run_config *config, int threads, atomic_bool *stop, hr_error *err);

// Last, on every rank, with NULL or this rank's failure, which the caller has not printed yet.
// A failure ends the whole job with its status and never hangs. Returns whether the caller should
// still print it, so that a fault which all ranks share shows once.
bool hr_ranks_leave(hr_run_config *config, const hr_error *failure);

#endif
