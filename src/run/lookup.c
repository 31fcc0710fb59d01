#include "run/lookup.h"

#include "run/folder.h"
#include "run/manifest.h"
#include "run/place.h"

bool hr_names_served_run(const char *name) {
    size_t scheme = strspn(name, "abcdefghijklmnopqrstuvwxyz");
    return scheme > 0 && strncmp(name + scheme, "://", 3) == 0;
}

static bool look_in_folder(hr_found_run *run, const char *folder, hr_error *err) {
    // Before the store is read, as a run records its ending before it lets go.
    run->locked = hr_run_is_locked(folder);
    hr_run_record record;
    if (!hr_run_record_load(&record, folder, err))
        return false;
    const char *task = hr_json_string_at(record.identity, "task");
    snprintf(run->task, sizeof run->task, "%s", task ? task : "");
    json_decref(record.identity);
    run->folder = folder;
    return hr_run_open_saved_store(&run->store, folder, err) &&
           (run->store || !record.store.text[0] || !hr_run_is_enrolled(folder) ||
            hr_fail(err,
                    "%s no longer has the episodes of %s: they were deleted or lost. `eval`, "
                    "`export` and a resume need only the folder's checkpoints",
                    record.store.text, folder));
}

// A password may have a # too. No message repeats the text, of which any part may be one.
static bool look_on_server(hr_found_run *run, const char *text, hr_error *err) {
    const char *host = strrchr(text, '@'), *mark = strchr(host ? host : text, '#');
    if (!mark || !mark[1])
        return hr_reject(err, "a server has many runs; name one, as in 'redis://HOST#NAME'");
    hr_path url = hr_path_format("%.*s", (int)(mark - text - (mark[-1] == '/')), text);
    hr_store_address address = {.url = url.text, .name = mark + 1};
    hr_manifest manifest = {0};
    bool ok = hr_store_open_at(&run->store, &address, HR_STORE_READ_ONLY, err) &&
              (!run->store || hr_manifest_read(&manifest, run->store, err)) &&
              (manifest.json || hr_reject(err,
                                          "no learner has started a run named %s on that server; "
                                          "the name is fleet.name, or the last part of `run`",
                                          address.name));
    if (ok)
        snprintf(run->task, sizeof run->task, "%s", manifest.task);
    run->lease_s = manifest.lease_s;
    json_decref(manifest.json);
    return ok;
}

bool hr_run_look_up(hr_found_run *run, const char *name, hr_error *err) {
    *run = (hr_found_run){0};
    return (hr_names_served_run(name) ? look_on_server : look_in_folder)(run, name, err);
}
