#include "task/tasks.h"

#include "task/agent/agent.h"
#include "task/go/go.h"
#include "task/supervised/supervised.h"

const hr_task *const hr_tasks[] = {&hr_agent_task,    &hr_sft_task, &hr_dpo_task, &hr_distill_task,
                                   &hr_pretrain_task, &hr_go_task,  NULL};
