// What a learner outside needs to begin. docs/library.md has its members.
#ifndef HR_RUN_OUTSIDE_PLAN_H
#define HR_RUN_OUTSIDE_PLAN_H

#include "run/replica.h"

// `checkpoint` is the folder that the run resumes from, or NULL. Writes the starting weights, if
// they are not the model's own, to the run's folder. The caller owns *plan.
bool hr_outside_plan(json_t **plan, const hr_replica *replica, int64_t step, const char *checkpoint,
                     hr_error *err);

#endif
