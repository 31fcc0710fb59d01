// The actor's loop: follow the published weights, claim groups, play them and deliver them.
#ifndef HR_RUN_ACTOR_H
#define HR_RUN_ACTOR_H

#include "run/pace.h"
#include "run/task.h"

#include <stdatomic.h>

typedef struct {
    const hr_run_config *config;
    hr_team *team;
    void *task;
    hr_store *store;
    hr_weights_version version;
    hr_buf weights, record;
    int64_t *playing; // group ids
    size_t playing_count, playing_capacity;
    hr_pace pace;
    double renewed_at;
    bool busy, has_worked, warned_of_staleness;
} hr_actor;

// Plans `bytes` of memory. Close it even after a failure.
bool hr_actor_open(hr_actor *actor, const hr_run_config *config, hr_team *team, size_t *bytes,
                   hr_error *err);
bool hr_actor_load(hr_actor *actor, hr_error *err);
// Plays until `stop` is set.
bool hr_actor_run(hr_actor *actor, const atomic_bool *stop, hr_error *err);
void hr_actor_close(hr_actor *actor);

#endif
