#ifndef HR_TASK_GO_ARRAYS_H
#define HR_TASK_GO_ARRAYS_H

#include "run/task.h"

// Adds the draws as one part, each under its symmetry, for a learner outside.
bool hr_go_pack(const hr_draw *draws, int64_t count, int size, hr_arrays *arrays, hr_error *err);

#endif
