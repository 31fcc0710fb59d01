#ifndef HR_TASK_TASKS_H
#define HR_TASK_TASKS_H

#include "run/lookup.h"
#include "run/task.h"

// Ends in NULL.
extern const hr_task *const hr_tasks[];

// NULL if there is none.
const hr_task *hr_task_named(const char *name);
// Looks a run up, with its task. Close the store even after a failure.
bool hr_find_run(hr_found_run *run, const hr_task **task, const char *name, hr_error *err);

#endif
