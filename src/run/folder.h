// The run folder, and its run.json, which says what the run is.
#ifndef HR_RUN_FOLDER_H
#define HR_RUN_FOLDER_H

#include "run/config.h"

// The digits of an id that never change. The rest count the times that a server has made the run.
enum { HR_RUN_LINEAGE_DIGITS = 12 };

typedef struct {
    double started;
    json_t *identity;    // owned
    char id[17];         // by which a server knows the run
    hr_path store, name; // `store` without its password, and the run's name there; or empty
} hr_run_record;

bool hr_run_exists(const char *folder);
// Refuses a folder that is no run.
bool hr_run_record_load(hr_run_record *record, const char *folder, hr_error *err);

// Whether a learner is starting or at work. A standby, and one that was replaced, do not count.
bool hr_run_is_locked(const char *folder);

// Renames the folder to FOLDER.old-N, unless the user's own config is in it.
bool hr_run_set_aside(const hr_run_config *config, hr_error *err);
// Refuses a folder that is no run but has files which one would overwrite.
bool hr_run_check_vacant(const char *folder, hr_error *err);
// Writes run.json unless there is one, if only since a moment, and checks `identity` against it.
bool hr_run_begin(const hr_run_config *config, json_t *identity, hr_error *err);
// For the holder of the lease: saves the config and where the store is, and prints what changed.
bool hr_run_enroll(const hr_run_config *config, hr_error *err);
bool hr_run_is_enrolled(const char *folder);

#endif
