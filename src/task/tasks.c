#include "task/tasks.h"

#include "task/agent/agent.h"

const hr_task *const hr_tasks[] = {&hr_agent_task, NULL};
