// Threads that run a built-in environment's steps, oldest first. One thread makes these calls.
#ifndef HR_ENV_STEPPERS_H
#define HR_ENV_STEPPERS_H

#include "env/builtin.h"

typedef struct hr_steppers hr_steppers;
typedef struct hr_step_job hr_step_job;

// Close it even after a failure.
bool hr_steppers_open(hr_steppers **out, const hr_builtin_env *functions, int threads,
                      hr_error *err);
// Every job has been collected or abandoned. Accepts NULL.
void hr_steppers_close(hr_steppers *self);

// NULL if memory ran out. `episode` is the built-in's, and is not to be touched meanwhile.
hr_step_job *hr_steppers_submit(hr_steppers *self, void *episode, const hr_env_turn *turn);
// If the job is done, frees it and gives the caller its reply, which may be NULL.
bool hr_steppers_collect(hr_step_job *job, json_t **reply);
// Frees the job and its episode, now or when its step has returned.
void hr_steppers_abandon(hr_steppers *self, hr_step_job *job);
// Returns early if a job has ended since the last call.
void hr_steppers_wait(hr_steppers *self, double seconds);

#endif
