// What every rank of a learner has: the task's learner, or its share of it, and the optimizer.
// The leader calls these functions, which give the followers orders to do the same.
#ifndef HR_RUN_REPLICA_H
#define HR_RUN_REPLICA_H

#include "comm/stripes.h"
#include "run/task.h"

typedef struct {
    const hr_run_config *config;
    hr_comm *comm; // NULL for a lone learner
    hr_team *team;
    void *task;
    hr_weights *parameters;
    hr_optimizer optimizer;
    hr_comm_times exchange;  // of the last step's gradients
    hr_buf message;          // what goes with an order
    hr_stored_group *groups; // a follower's batch, whose records lie in `message`
    hr_draw *draws;          // likewise
} hr_replica;

// A step's batch, of learn.batch groups or draws.
typedef struct {
    const hr_stored_group *groups;
    const hr_draw *draws;
    int update;
    double rate;
} hr_update;

// On any rank. Plans `bytes` of memory. Close it even after a failure.
bool hr_replica_open(hr_replica *replica, const hr_run_config *config, hr_team *team, size_t *bytes,
                     hr_error *err);
void hr_replica_close(hr_replica *replica);

// Fails unless every follower is open, with the same config and model.
bool hr_replica_meet(hr_replica *replica, hr_error *err);
// From here on, reading or writing split parameters or moments as a file gives orders too. No two
// threads may give them at once.
bool hr_replica_load(hr_replica *replica, hr_error *err);
// Gives the followers the leader's parameters and optimizer, once a checkpoint has been read.
bool hr_replica_align(hr_replica *replica, hr_error *err);
// Leaves the gradient of the whole batch in the optimizer. hr_replica_apply must follow.
bool hr_replica_compute(hr_replica *replica, const hr_update *update, json_t *metrics,
                        hr_error *err);
// A step of the optimizer, which all ranks skip if *norm is not finite.
bool hr_replica_apply(hr_replica *replica, double rate, double *norm, hr_error *err);
// After the leader has failed, before it closes. If a follower failed first, that is the cause.
void hr_replica_give_up(hr_replica *replica, hr_error *err);

// On a follower: obeys until it is dismissed.
bool hr_replica_follow(hr_replica *replica, hr_error *err);
// Fails unless every follower answers, as MPI would wait for that one for ever as it ends.
bool hr_replica_dismiss(hr_comm *comm, hr_error *err);

#endif
