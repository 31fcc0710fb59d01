// The actor's loop: follow the published weights, claim groups, play them and deliver them.
#ifndef HR_RUN_ACTOR_H
#define HR_RUN_ACTOR_H

#include "run/courier.h"
#include "run/pace.h"
#include "run/presence.h"
#include "run/task.h"

#include <stdatomic.h>

typedef struct {
    const hr_run_config *config;
    hr_run_config followed; // a shallow copy, with the settings of the present epoch's learner
    json_t *terms;          // borrowed, and checked at each epoch; NULL beside the learner
    hr_team *team;
    void *task;
    hr_courier courier;
    hr_presence *presence;
    hr_weights_version version;
    hr_buf weights, record;
    int64_t *playing; // group ids
    size_t playing_count, playing_capacity;
    hr_pace pace;
    hr_claim_answer answer;   // to its last claim
    double look_at, fetch_at; // when it next asks the store for news, and for weights
    double worked_at, noted_at;
    bool busy, paused, has_worked, warned_of_staleness;
    bool lacks_weights; // the published ones cannot be read
    double lacked_at;
} hr_actor;

// Plans `bytes` of memory. Close it even after a failure.
bool hr_actor_open(hr_actor *actor, const hr_run_config *config, hr_team *team, size_t *bytes,
                   hr_error *err);
bool hr_actor_load(hr_actor *actor, hr_error *err);
// Plays until `stop` is set.
bool hr_actor_run(hr_actor *actor, const atomic_bool *stop, hr_error *err);
void hr_actor_close(hr_actor *actor);

// The parts of hr_actor_run. A turn is one step of the task's work, or a wait of milliseconds.
bool hr_actor_take_turn(hr_actor *actor, hr_error *err);
void hr_actor_leave(hr_actor *actor);

#endif
