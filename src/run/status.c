#include "run/status.h"

#include "run/folder.h"
#include "store/store.h"

#include <math.h>
#include <string.h>

static bool summarize(const char *folder, hr_store_summary *summary, hr_error *err) {
    *summary = (hr_store_summary){.state = HR_RUN_STOPPED};
    if (!hr_store_exists(folder)) // a run that is just starting
        return true;
    hr_store *store = NULL;
    bool ok = hr_store_open(&store, folder, HR_STORE_READ_ONLY, err) &&
              hr_store_summarize(store, summary, err);
    hr_store_close(store);
    return ok;
}

bool hr_run_status(const char *folder, json_t **status, hr_error *err) {
    hr_run_record record;
    hr_store_summary summary;
    // The lock is read first: a run records its ending before it lets go.
    bool live = hr_run_is_locked(folder);
    bool ok = hr_run_record_load(&record, folder, err) && summarize(folder, &summary, err);
    json_decref(record.identity);
    if (!ok)
        return false;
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
    return *status || hr_no_memory(err);
}
