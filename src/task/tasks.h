#ifndef HR_TASK_TASKS_H
#define HR_TASK_TASKS_H

#include "run/task.h"

// Ends in NULL.
extern const hr_task *const hr_tasks[];

#endif
