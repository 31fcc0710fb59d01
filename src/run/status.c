#include "run/status.h"

#include "run/checkpoint.h"
#include "run/curves.h"
#include "run/folder.h"
#include "run/scores.h"
#include "store/store.h"

#include <math.h>
#include <string.h>

static bool summarize(const char *folder, hr_store_summary *summary, json_t *curves,
                      hr_error *err) {
    *summary = (hr_store_summary){.state = HR_RUN_STOPPED};
    if (!hr_store_exists(folder)) // a run that is just starting
        return true;
    hr_store *store = NULL;
    hr_named_sums named = {0};
    bool ok = hr_store_open(&store, folder, HR_STORE_READ_ONLY, err) &&
              hr_store_summarize_named(store, summary, &named, err) &&
              hr_curves_set(curves, &named, NULL, err);
    hr_named_sums_free(&named);
    hr_store_close(store);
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

bool hr_run_status(const char *folder, json_t **status, hr_error *err) {
    hr_run_record record;
    hr_store_summary summary;
    // The lock is read first: a run records its ending before it lets go.
    bool live = hr_run_is_locked(folder);
    json_t *curves = json_object();
    bool ok = hr_run_record_load(&record, folder, err) && summarize(folder, &summary, curves, err);
    json_decref(record.identity);
    if (!ok) {
        json_decref(curves);
        return false;
    }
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
    ok = ((json_object_set_new(*status, "curves", curves) == 0 &&
           json_object_set_new(*status, "trimmed", json_integer(summary.trimmed)) == 0) ||
          hr_no_memory(err)) &&
         add_scores(folder, *status, err);
    if (!ok)
        json_decref(*status);
    return ok;
}
