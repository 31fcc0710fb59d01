// The roles of a learner's process, with their threads and their plan of memory.
#ifndef HR_RUN_ROLES_H
#define HR_RUN_ROLES_H

#include "run/actor.h"
#include "run/learner.h"
#include "run/train.h"

typedef struct {
    hr_run_config *config;
    bool acts; // whether it has an actor
    hr_pool *pools[2];
    hr_team *actor_team, *learner_team;
    hr_actor actor;
    hr_learner learner;
} hr_roles;

// Checks the input and that it fits, and writes nothing. Close it even after a failure.
bool hr_roles_open(hr_roles *roles, hr_run_config *config, const hr_train_options *options,
                   hr_error *err);
// What a resume may not change. The caller owns it; NULL if memory ran out.
json_t *hr_roles_identity(const hr_roles *roles);
// For the holder of the lease.
bool hr_roles_load(hr_roles *roles, hr_error *err);
void hr_roles_close(hr_roles *roles);

#endif
