#include "run/folder.h"

#include "base/format.h"
#include "base/log.h"
#include "base/random.h"
#include "run/fence.h"
#include "run/lock.h"
#include "run/place.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { RUN_FORMAT = 1 };

bool hr_run_exists(const char *folder) {
    return hr_file_exists(hr_path_join(folder, "run.json").text);
}

static const char *text_at(const json_t *json, const char *key) {
    const char *text = hr_json_string_at(json, key);
    return text ? text : "";
}

static hr_path first_id(double started, uint64_t worker) {
    uint64_t bits;
    memcpy(&bits, &started, sizeof bits);
    return hr_path_format("%016" PRIx64, hr_random_key(bits, worker)
                                             << (64 - 4 * HR_RUN_LINEAGE_DIGITS));
}

bool hr_run_record_load(hr_run_record *record, const char *folder, hr_error *err) {
    *record = (hr_run_record){0};
    if (!hr_run_exists(folder))
        return hr_reject(
            err, "%s is not a run folder: it has no run.json; `headrace train` makes one", folder);
    hr_path path = hr_path_join(folder, "run.json");
    json_t *json;
    if (!hr_json_load(path.text, &json, err))
        return false;
    json_int_t format = json_integer_value(json_object_get(json, "format"));
    json_t *identity = json_object_get(json, "identity");
    bool ok = format == RUN_FORMAT && json_is_object(identity);
    if (ok) {
        record->started = json_number_value(json_object_get(json, "started"));
        record->identity = json_incref(identity);
        const char *id = text_at(json, "id");
        bool has_id = strspn(id, "0123456789abcdef") == sizeof record->id - 1;
        memcpy(record->id, has_id ? id : first_id(record->started, 0).text, sizeof record->id - 1);
        record->store = hr_path_format("%s", text_at(json, "store"));
        record->name = hr_path_format("%s", text_at(json, "name"));
    }
    json_decref(json);
    if (!hr_format_check(path.text, format, RUN_FORMAT, err))
        return false;
    return ok || hr_reject(err, "%s is damaged; restore it, or start anew with --fresh", path.text);
}

// In this order, as a learner raises its fence before it ends its start.
bool hr_run_is_locked(const char *folder) {
    return hr_run_lock_is_starting(folder) || hr_fence_has_live_writer(folder);
}

static bool holds_users_config(const hr_run_config *config) {
    char folder[PATH_MAX], file[PATH_MAX];
    if (!realpath(config->run, folder) || !realpath(config->path.text, file))
        return false;
    size_t length = strlen(folder);
    return strncmp(file, folder, length) == 0 && file[length] == '/' &&
           strcmp(file + length, "/config.yaml") != 0;
}

bool hr_run_set_aside(const hr_run_config *config, hr_error *err) {
    const char *folder = config->run;
    if (holds_users_config(config))
        return hr_reject(
            err,
            "--fresh would move %s, which holds the config; choose a new folder with run=FOLDER",
            folder);
    int length = (int)strlen(folder), number = 1;
    while (length > 1 && folder[length - 1] == '/')
        length--;
    hr_path aside;
    do
        aside = hr_path_format("%.*s.old-%d", length, folder, number++);
    while (access(aside.text, F_OK) == 0);
    if (!hr_rename_durably(folder, aside.text, err))
        return false;
    hr_log("the earlier run is kept in %s", aside.text);
    return true;
}

bool hr_run_check_vacant(const char *folder, hr_error *err) {
    static const char *const names[] = {"config.yaml",    "metrics.jsonl", "evals.jsonl",
                                        "timeline.jsonl", "checkpoints",   "store.db"};
    // In this order, as another learner may be making the run, and run.json is its first file.
    for (size_t i = 0; i < HR_COUNT(names); i++)
        if (access(hr_path_join(folder, names[i]).text, F_OK) == 0 && !hr_run_exists(folder))
            return hr_reject(err,
                             "%s is not a run folder, but has a %s that a run would overwrite; "
                             "choose another with run=FOLDER",
                             folder, names[i]);
    return true;
}

static bool check_identity(const hr_run_config *config, const json_t *recorded, json_t *identity,
                           hr_error *err) {
    const char *key;
    json_t *now;
    json_object_foreach(identity, key, now) {
        const json_t *then = json_object_get(recorded, key);
        if (json_equal(then, now))
            continue;
        hr_buf change = {0};
        hr_json_append(&change, then ? then : json_null());
        hr_buf_puts(&change, ", and is now ");
        hr_json_append(&change, now);
        hr_error_set(err, HR_BAD_INPUT,
                     "cannot resume %s: its %s was %s; change it back, start anew with --fresh, or "
                     "choose another folder with run=FOLDER",
                     config->run, key, hr_buf_text(&change));
        hr_buf_free(&change);
        return false;
    }
    return true;
}

// Only a courtesy, so a saved config that cannot be read does not stop the run.
static void print_changes(const hr_run_config *config) {
    hr_run_config saved;
    json_t *changes = NULL, *change;
    hr_error err;
    if (!hr_run_config_open_saved(&saved, config->run, config->tasks, &err) ||
        !hr_settings_compare(saved.settings, config->settings, &changes, &err))
        hr_log("cannot tell which keys changed: %s", err.message);
    const char *key;
    bool plays_otherwise = false;
    json_object_foreach(changes, key, change) {
        plays_otherwise |= strncmp(key, "env.", 4) == 0 || strcmp(key, "data") == 0;
        hr_log("changed %s: %s -> %s", key, hr_json_string_at(change, "old"),
               hr_json_string_at(change, "new"));
    }
    if (plays_otherwise)
        hr_log("episodes that were stored before this change still train; --fresh starts without "
               "them");
    json_decref(changes);
    hr_run_config_close(&saved);
}

static bool set_place(json_t *json, const hr_run_config *config, const char *id) {
    json_object_del(json, "store");
    json_object_del(json, "name");
    const char *name = config->store_name.text;
    return json_object_set_new(json, "id", json_string(id)) == 0 &&
           (!config->store ||
            (json_object_set_new(json, "store", json_string(hr_run_shown_store(config).text)) ==
                 0 &&
             json_object_set_new(json, "name", hr_json_text(name, strlen(name))) == 0));
}

// Unlike a rename, a link replaces nothing, so of two learners that start at once one is first.
static bool put_in_place(const char *from, const char *to, hr_error *err) {
    bool ok = link(from, to) == 0 || errno == EEXIST ||
              renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0 || errno == EEXIST ||
              hr_rename_durably(from, to, err);
    unlink(from);
    return ok;
}

static bool write_first_record(const hr_run_config *config, json_t *identity, hr_error *err) {
    hr_path draft = hr_path_format("%s/run.json.%016" PRIx64, config->run, config->worker);
    hr_path id = first_id(config->started, config->worker);
    json_t *json = json_pack("{s:i,s:f,s:O}", "format", RUN_FORMAT, "started", config->started,
                             "identity", identity);
    bool ok = (set_place(json, config, id.text) || hr_no_memory(err)) &&
              hr_json_save(draft.text, json, err) &&
              put_in_place(draft.text, hr_path_join(config->run, "run.json").text, err);
    json_decref(json);
    return ok;
}

bool hr_run_begin(const hr_run_config *config, json_t *identity, hr_error *err) {
    hr_run_record record = {0};
    bool ok = (hr_run_exists(config->run) || write_first_record(config, identity, err)) &&
              hr_run_record_load(&record, config->run, err) &&
              check_identity(config, record.identity, identity, err);
    json_decref(record.identity);
    return ok;
}

static bool save_place(const hr_run_config *config, hr_error *err) {
    hr_path path = hr_path_join(config->run, "run.json");
    json_t *last = NULL, *json = NULL;
    bool ok =
        hr_json_load(path.text, &last, err) &&
        (((json = json_copy(last)) && set_place(json, config, config->id)) || hr_no_memory(err)) &&
        (json_equal(json, last) || hr_json_save(path.text, json, err));
    json_decref(last);
    json_decref(json);
    return ok;
}

bool hr_run_is_enrolled(const char *folder) {
    return hr_file_exists(hr_path_join(folder, "config.yaml").text);
}

bool hr_run_enroll(const hr_run_config *config, hr_error *err) {
    if (hr_run_is_enrolled(config->run))
        print_changes(config);
    return save_place(config, err) &&
           hr_settings_save(config->settings, hr_path_join(config->run, "config.yaml").text, err);
}
