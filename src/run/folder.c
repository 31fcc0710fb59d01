#include "run/folder.h"

#include "base/log.h"
#include "base/password.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

enum { RUN_FORMAT = 1 };

bool hr_run_exists(const char *folder) {
    return hr_file_exists(hr_path_join(folder, "run.json").text);
}

static const char *text_at(const json_t *json, const char *key) {
    const char *text = hr_json_string_at(json, key);
    return text ? text : "";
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
        snprintf(record->id, sizeof record->id, "%s", text_at(json, "id"));
        record->store = hr_path_format("%s", text_at(json, "store"));
        record->name = hr_path_format("%s", text_at(json, "name"));
    }
    json_decref(json);
    if (format > RUN_FORMAT)
        return hr_reject(err, "%s has format %lld; use a newer Headrace", path.text, format);
    return ok || hr_reject(err, "%s is damaged; restore it, or start anew with --fresh", path.text);
}

static struct flock whole_file(void) {
    return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET};
}

bool hr_run_lock(const char *folder, int *fd, hr_error *err) {
    if (!hr_folder_make(folder, err))
        return false;
    hr_path path = hr_path_join(folder, "lock");
    *fd = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (*fd < 0)
        return hr_fail_errno(err, "cannot write %s", path.text);
    struct flock lock = whole_file();
    if (fcntl(*fd, F_OFD_SETLK, &lock) == 0)
        return true;
    if (errno == EAGAIN || errno == EACCES)
        return hr_reject(err,
                         "%s is in use by another `headrace train`; stop that one, or choose "
                         "another folder with run=FOLDER",
                         folder);
    return hr_fail_errno(err, "cannot lock %s", path.text);
}

// Asks without taking the lock, which could turn away a `train` that is just starting.
bool hr_run_is_locked(const char *folder) {
    int fd = open(hr_path_join(folder, "lock").text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    struct flock lock = whole_file();
    bool locked = fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    close(fd);
    return locked;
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
    static const char *const names[] = {"config.yaml", "metrics.jsonl", "evals.jsonl",
                                        "checkpoints", "store.db"};
    for (size_t i = 0; !hr_run_exists(folder) && i < HR_COUNT(names); i++)
        if (access(hr_path_join(folder, names[i]).text, F_OK) == 0)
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

static bool resume(hr_run_config *config, json_t *identity, hr_error *err) {
    hr_run_record record;
    bool ok = hr_run_record_load(&record, config->run, err) &&
              check_identity(config, record.identity, identity, err);
    json_decref(record.identity);
    memcpy(config->id, record.id, sizeof config->id);
    if (ok)
        print_changes(config);
    return ok;
}

static bool begin(hr_run_config *config, json_t *identity, hr_error *err) {
    uint64_t id;
    if (getrandom(&id, sizeof id, 0) != sizeof id)
        return hr_fail_errno(err, "cannot make an id for the run");
    snprintf(config->id, sizeof config->id, "%016" PRIx64, id);
    hr_path store = hr_path_format("%s", config->store ? config->store : "");
    hr_drop_passwords_of_value(store.text);
    json_t *json =
        json_pack("{s:i,s:s,s:f,s:O,s:s*,s:s*}", "format", RUN_FORMAT, "id", config->id, "started",
                  config->started, "identity", identity, "store", config->store ? store.text : NULL,
                  "name", config->store ? config->store_name.text : NULL);
    bool ok = json ? hr_json_save(hr_path_join(config->run, "run.json").text, json, err)
                   : hr_no_memory(err);
    json_decref(json);
    return ok;
}

bool hr_run_enroll(hr_run_config *config, json_t *identity, hr_error *err) {
    return (hr_run_exists(config->run) ? resume : begin)(config, identity, err) &&
           hr_settings_save(config->settings, hr_path_join(config->run, "config.yaml").text, err);
}
