#include "base/log.h"
#include "cli/commands.h"
#include "cli/trained.h"

#include <inttypes.h>

// Afterwards, as a live run may trim during the scan.
static bool tell_of_trimming(hr_store *store, hr_error *err) {
    hr_store_summary summary;
    if (!hr_store_summarize(store, &summary, err))
        return false;
    if (summary.trimmed)
        hr_log("the oldest %" PRId64 " of %" PRId64
               " episodes were trimmed, to keep within learn.max_disk",
               summary.trimmed, summary.ledger.produced);
    return true;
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

static bool print_groups(const hr_task *task, hr_store *store, hr_error *err) {
    hr_stored_group group = {0};
    bool ok = true, found = true;
    for (int64_t from = 0; ok && found; from = group.header.id + 1)
        ok = hr_store_scan(store, from, &group, &found, err) &&
             (!found || print_group(task, &group, err) ||
              hr_fail_in(err, "group %" PRId64 " of %s", group.header.id, hr_store_title(store)));
    hr_buf_free(&group.record);
    return ok && tell_of_trimming(store, err);
}

static bool run(const hr_args *args, hr_error *err) {
    const hr_task *task;
    hr_found_run found;
    bool ok = hr_find_run(&found, &task, args->subject, err) &&
              (!found.store || print_groups(task, found.store, err));
    hr_store_close(found.store);
    return ok;
}

const hr_command hr_episodes_command = {
    .name = "episodes",
    .subject = "RUN",
    .summary = "Print a run's episodes as JSON Lines",
    .details = "RUN is the run's folder or, for a run on a server, redis://HOST#NAME.",
    .example = "headrace episodes runs/calculator | tail -n 1",
    .flags = {{"json", NULL, "has no effect: the output is JSON already"}},
    .run = run,
};
