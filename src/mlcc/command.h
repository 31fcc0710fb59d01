// Runs a program as a job, and stands in for it: signals to this process go on to the program.
#ifndef HR_MLCC_COMMAND_H
#define HR_MLCC_COMMAND_H

#include "mlcc/job.h"

#include <pwd.h>

// By name or number. The next lookup overwrites *user.
bool hr_mlcc_find_user(const char *name, const struct passwd **user, hr_error *err);

// `job` and `user` may be NULL. *status is as waitpid gives it, and as in a shell the program's own
// is 127 if it is not found, and 126 if it cannot start. The signals stay blocked afterwards, so
// that a late one cuts no cleaning short.
bool hr_mlcc_supervise(const hr_mlcc_job *job, const struct passwd *user, const char *const *words,
                       int *status, hr_error *err);

#endif
