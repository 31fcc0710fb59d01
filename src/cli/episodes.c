#include "base/log.h"
#include "cli/commands.h"
#include "run/folder.h"
#include "task/tasks.h"

#include <inttypes.h>

static bool find_task(const char *folder, const hr_task **task, hr_error *err) {
    hr_run_record record;
    if (!hr_run_record_load(&record, folder, err))
        return false;
    const char *name = hr_json_string_at(record.identity, "task");
    *task = NULL;
    for (size_t i = 0; name && hr_tasks[i]; i++)
        if (strcmp(hr_tasks[i]->name, name) == 0)
            *task = hr_tasks[i];
    json_decref(record.identity);
    return *task || hr_reject(err, "%s is a run of an unknown task; use a newer Headrace", folder);
}

static bool print_group(const hr_task *task, const hr_stored_group *group, hr_error *err) {
    if (group->damaged) {
        hr_log("group %" PRId64 " is damaged, and is left out", group->header.id);
        return true;
    }
    json_t *episodes = json_array();
    bool ok = task->describe(group, episodes, err);
    for (size_t i = 0; ok && i < json_array_size(episodes); i++)
        ok = hr_print_json(json_incref(json_array_get(episodes, i)), err);
    json_decref(episodes);
    return ok;
}

static bool run(const hr_args *args, hr_error *err) {
    const hr_task *task;
    if (!find_task(args->subject, &task, err))
        return false;
    if (!hr_store_exists(args->subject))
        return true;
    hr_store *store = NULL;
    hr_stored_group group = {0};
    bool ok = hr_store_open(&store, args->subject, HR_STORE_READ_ONLY, err), found = true;
    for (int64_t from = 0; ok && found; from = group.header.id + 1)
        ok = hr_store_scan(store, from, &group, &found, err) &&
             (!found || print_group(task, &group, err));
    hr_buf_free(&group.record);
    hr_store_close(store);
    return ok;
}

const hr_command hr_episodes_command = {
    .name = "episodes",
    .subject = "RUN",
    .summary = "Print a run's episodes as JSON Lines",
    .example = "headrace episodes runs/calculator | tail -n 1",
    .flags = {{"json", NULL, "has no effect: the output is JSON already"}},
    .run = run,
};
