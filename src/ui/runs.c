#include "ui/runs.h"

#include "base/clock.h"
#include "run/folder.h"
#include "run/manifest.h"
#include "run/status.h"
#include "run/timeline.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

// A server that does not answer would hold up every other run each time.
static const double rest_per_second_lost = 10;

static bool is_shown(const hr_shown_runs *runs, const char *place) {
    for (size_t i = 0; i < runs->count; i++)
        if (strcmp(runs->items[i].place.text, place) == 0 ||
            hr_same_file(runs->items[i].place.text, place))
            return true;
    return false;
}

static bool is_taken(const hr_shown_runs *runs, const char *name) {
    for (size_t i = 0; i < runs->count; i++)
        if (strcmp(runs->items[i].name.text, name) == 0)
            return true;
    return false;
}

// The last part of the folder, or the name on the server. A folder whose last part is taken goes by
// its path.
static hr_path name_for(const hr_shown_runs *runs, const char *place) {
    char real[PATH_MAX];
    bool served = hr_names_served_run(place);
    const char *whole = served || !realpath(place, real) ? place : real;
    const char *mark = strrchr(whole, served ? '#' : '/'),
               *last = mark && mark[1] ? mark + 1 : whole;
    hr_path name = hr_path_format("%s", served || !is_taken(runs, last) ? last : place);
    for (int number = 2; is_taken(runs, name.text); number++)
        name = hr_path_format("%s (%d)", last, number);
    return name;
}

static bool add_run(hr_shown_runs *runs, const char *place, hr_error *err) {
    if (is_shown(runs, place))
        return true;
    if (runs->count == HR_MOST_SHOWN_RUNS)
        return hr_reject(err, "the dashboard shows up to %d runs; name fewer", HR_MOST_SHOWN_RUNS);
    if (!hr_grow(&runs->items, &runs->capacity, runs->count + 1, sizeof *runs->items))
        return hr_no_memory(err);
    hr_shown_run *run = &runs->items[runs->count];
    *run = (hr_shown_run){.place = hr_path_format("%s", place),
                          .name = name_for(runs, place),
                          .timeline.format = HR_TIMELINE_FORMAT};
    if (!hr_names_served_run(place)) {
        run->metrics.path = hr_path_join(place, "metrics.jsonl");
        run->timeline.path = hr_path_join(place, "timeline.jsonl");
    }
    runs->count++;
    return true;
}

static bool add_children(hr_shown_runs *runs, const char *parent, hr_error *err) {
    struct dirent **entries;
    int count = scandir(parent, &entries, NULL, versionsort);
    bool ok = true;
    for (int i = 0; i < count; i++) {
        hr_path child = hr_path_join(parent, entries[i]->d_name);
        if (ok && entries[i]->d_name[0] != '.' && hr_run_exists(child.text))
            ok = add_run(runs, child.text, err);
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
    return ok;
}

bool hr_shown_runs_add(hr_shown_runs *runs, const char *place, hr_error *err) {
    if (hr_folder_exists(place) && !hr_run_exists(place)) {
        if (runs->parent_count < HR_COUNT(runs->parents))
            runs->parents[runs->parent_count++] = place;
        return add_children(runs, place, err);
    }
    hr_found_run found;
    const hr_task *task;
    // A folder has its curves, whatever became of its store.
    bool ok = hr_find_run(&found, &task, place, err) || (found.folder && hr_task_named(found.task));
    hr_store_close(found.store);
    return ok && add_run(runs, place, err);
}

void hr_shown_runs_look_again(hr_shown_runs *runs) {
    hr_error ignored; // those that are shown stay
    for (size_t i = 0; i < runs->parent_count; i++)
        add_children(runs, runs->parents[i], &ignored);
}

void hr_shown_runs_free(hr_shown_runs *runs) {
    for (size_t i = 0; i < runs->count; i++) {
        hr_series_close(&runs->items[i].metrics);
        hr_series_close(&runs->items[i].timeline);
        json_decref(runs->items[i].failure);
    }
    free(runs->items);
}

static const char *kind_of(const hr_task *task) {
    return task->window ? "window" : hr_task_has_rewards(task) ? "agent" : "supervised";
}

static json_t *describe(const hr_shown_run *run) {
    hr_found_run found;
    const hr_task *task;
    hr_manifest manifest = {0};
    json_t *status, *shown;
    hr_error err;
    bool has_status = hr_find_run(&found, &task, run->place.text, &err) &&
                      hr_found_run_status(&found, &status, &err);
    if (has_status && (!found.store || hr_manifest_read(&manifest, found.store, &err)))
        shown =
            json_pack("{sO sO?}", "status", status, "pace", json_object_get(manifest.json, "pace"));
    else
        shown = json_pack("{so}", "error", hr_json_text(err.message, strlen(err.message)));
    if (has_status)
        json_decref(status);
    json_decref(manifest.json);
    hr_store_close(found.store);
    json_object_set_new(shown, "name", hr_json_text(run->name.text, strlen(run->name.text)));
    task = hr_task_named(found.task);
    if (task)
        json_object_update_new(shown, json_pack("{ss ss sb}", "task", task->name, "kind",
                                                kind_of(task), "has_folder", found.folder != NULL));
    return shown;
}

json_t *hr_shown_run_describe(hr_shown_run *run) {
    double start = hr_now();
    if (run->failure && start < run->retry_at)
        return json_copy(run->failure);
    json_t *shown = describe(run);
    json_decref(run->failure);
    run->failure = json_object_get(shown, "error") ? json_copy(shown) : NULL;
    run->retry_at = hr_now() + rest_per_second_lost * (hr_now() - start);
    return shown;
}

json_t *hr_shown_runs_describe(hr_shown_runs *runs) {
    json_t *all = json_array();
    for (size_t i = 0; i < runs->count; i++)
        json_array_append_new(all, hr_shown_run_describe(&runs->items[i]));
    return all;
}
