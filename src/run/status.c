#include "run/status.h"

#include "run/checkpoint.h"
#include "run/curves.h"
#include "run/folder.h"
#include "run/load.h"
#include "run/lookup.h"
#include "run/place.h"
#include "run/scores.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// A learner reports several times a lease, and at least once a second.
static const double least_silence_s = 2;

static bool summarize(hr_store *store, hr_store_summary *summary, json_t *curves, hr_error *err) {
    hr_named_sums named = {0};
    bool ok = hr_store_summarize_named(store, summary, &named, err) &&
              hr_curves_set(curves, &named, NULL, err);
    hr_named_sums_free(&named);
    return ok;
}

static json_t *describe_worker(const hr_worker *worker) {
    return json_pack("{so ss sI sI sI sI so so sb so}", "name",
                     hr_json_text(worker->name, strnlen(worker->name, sizeof worker->name)), "role",
                     hr_role_name(worker->role), "ranks", (json_int_t)worker->ranks, "epoch",
                     (json_int_t)worker->version.epoch, "step", (json_int_t)worker->version.step,
                     "done", (json_int_t)worker->done, "rate", hr_json_float((float)worker->rate),
                     "silent_s", hr_json_float((float)worker->silent_s), "left", worker->left,
                     "load", hr_load_describe(worker->load));
}

static bool list_workers(const hr_found_run *run, json_t *list, bool *has_learner, hr_error *err) {
    hr_worker *workers = NULL;
    size_t count = 0;
    bool ok = hr_store_list_workers(run->store, &workers, &count, err);
    for (size_t i = 0; ok && i < count; i++) {
        *has_learner |= workers[i].role == HR_ROLE_LEARNER && !workers[i].left &&
                        workers[i].silent_s < fmax(run->lease_s, least_silence_s);
        ok = json_array_append_new(list, describe_worker(&workers[i])) == 0 || hr_no_memory(err);
    }
    free(workers);
    return ok;
}

// The latest result is that of the highest step, whenever it was measured.
static bool add_scores(const char *folder, json_t *status, hr_error *err) {
    json_t *lines = NULL, *last = NULL;
    hr_steps kept = {0};
    bool ok = hr_scores_load(folder, &lines, err) && hr_checkpoint_list(folder, &kept, err);
    json_int_t failed = 0, count = (json_int_t)json_array_size(lines);
    for (size_t i = 0; i < json_array_size(lines); i++) {
        json_t *line = json_array_get(lines, i);
        failed += !hr_score_has_result(line);
        if (hr_score_has_result(line) && hr_score_step(line) >= hr_score_step(last))
            last = line;
    }
    json_t *scores = count ? json_pack("{s:I,s:I,s:O?,s:O?}", "done", count - failed, "failed",
                                       failed, "last", last, "best", hr_scores_best(lines, &kept))
                           : json_null();
    ok = (json_object_set_new(status, "eval", scores) == 0 || hr_no_memory(err)) && ok;
    hr_steps_free(&kept);
    json_decref(lines);
    return ok;
}

bool hr_found_run_status(const hr_found_run *run, json_t **status, hr_error *err) {
    hr_store_summary summary = {.state = HR_RUN_STOPPED}; // of a run that is just starting
    bool has_learner = false;
    json_t *curves = json_object(), *workers = json_array();
    bool ok = !run->store || (list_workers(run, workers, &has_learner, err) &&
                              summarize(run->store, &summary, curves, err));
    if (!ok) {
        json_decref(curves);
        json_decref(workers);
        return false;
    }
    bool live = run->folder ? run->locked : has_learner && summary.state == HR_RUN_RUNNING;
    const char *reason = live ? "" : summary.reason;
    hr_run_state state = live ? HR_RUN_RUNNING : summary.state;
    if (!live && state == HR_RUN_RUNNING) {
        state = HR_RUN_STOPPED;
        reason =
            "the process ended without warning; the same command resumes from the last checkpoint";
    }
    const hr_ledger *ledger = &summary.ledger;
    *status = json_pack(
        "{s:s,s:I,s:{s:I,s:I,s:I,s:I,s:I,s:I},s:{s:f,s:f,s:o},s:o,s:o}", "state",
        hr_run_state_name(state), "step", (json_int_t)summary.step, "episodes", "produced",
        (json_int_t)ledger->produced, "trained", (json_int_t)ledger->trained, "stale",
        (json_int_t)ledger->stale, "no_signal", (json_int_t)ledger->no_signal, "failed",
        (json_int_t)ledger->failed, "waiting", (json_int_t)ledger->waiting, "learner", "busy_s",
        summary.busy_s, "wall_s", summary.wall_s, "utilization",
        hr_json_number(summary.wall_s > 0 ? summary.busy_s / summary.wall_s : 0), "cut_share",
        hr_json_number((double)summary.delivered.cut / fmax(1, (double)summary.delivered.scored)),
        "reason", reason[0] ? hr_json_text(reason, strlen(reason)) : json_null());
    json_t *more = json_pack("{so sI so sn}", "curves", curves, "trimmed",
                             (json_int_t)summary.trimmed, "workers", workers, "eval");
    ok = (json_object_update_new(*status, more) == 0 || hr_no_memory(err)) &&
         (!run->folder || add_scores(run->folder, *status, err));
    if (!ok)
        json_decref(*status);
    return ok;
}

bool hr_run_status(const char *name, json_t **status, hr_error *err) {
    hr_found_run run;
    bool ok = hr_run_look_up(&run, name, err) && hr_found_run_status(&run, status, err);
    hr_store_close(run.store);
    return ok;
}

bool hr_run_own_status(const hr_run_config *config, json_t **status, hr_error *err) {
    hr_found_run run = {.folder = config->run, .locked = hr_run_is_locked(config->run)};
    bool ok = hr_run_open_store(&run.store, config, HR_STORE_READ_ONLY, err) &&
              hr_found_run_status(&run, status, err);
    hr_store_close(run.store);
    return ok;
}
