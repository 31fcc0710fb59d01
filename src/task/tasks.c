#include "task/tasks.h"

#include "task/agent/agent.h"
#include "task/go/go.h"
#include "task/supervised/supervised.h"

const hr_task *const hr_tasks[] = {&hr_agent_task,    &hr_sft_task, &hr_dpo_task, &hr_distill_task,
                                   &hr_pretrain_task, &hr_go_task,  NULL};

const hr_task *hr_task_named(const char *name) {
    for (size_t i = 0; hr_tasks[i]; i++)
        if (strcmp(hr_tasks[i]->name, name) == 0)
            return hr_tasks[i];
    return NULL;
}

bool hr_find_run(hr_found_run *run, const hr_task **task, const char *name, hr_error *err) {
    if (!hr_run_look_up(run, name, err))
        return false;
    *task = hr_task_named(run->task);
    return *task || hr_reject(err, "%s is a run of an unknown task; use a newer Headrace",
                              run->folder ? name : hr_store_title(run->store));
}
