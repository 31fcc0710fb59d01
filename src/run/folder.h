// The run folder: its lock, and run.json, which says what the run is.
#ifndef HR_RUN_FOLDER_H
#define HR_RUN_FOLDER_H

#include "run/config.h"

typedef struct {
    double started;
    json_t *identity;    // owned
    char id[17];         // by which a server knows the run
    hr_path store, name; // `store` without its password, and the run's name there; or empty
} hr_run_record;

bool hr_run_exists(const char *folder);
// Refuses a folder that is no run.
bool hr_run_record_load(hr_run_record *record, const char *folder, hr_error *err);

// Makes the folder if need be. The lock lasts until *fd is closed or the process ends.
bool hr_run_lock(const char *folder, int *fd, hr_error *err);
bool hr_run_is_locked(const char *folder);

// Renames the folder to FOLDER.old-N, unless the user's own config is in it.
bool hr_run_set_aside(const hr_run_config *config, hr_error *err);
// Refuses a folder that is no run but has files which one would overwrite.
bool hr_run_check_vacant(const char *folder, hr_error *err);
// Starts the run's records, or checks `identity` against them and prints the keys that changed.
bool hr_run_enroll(hr_run_config *config, json_t *identity, hr_error *err);

#endif
