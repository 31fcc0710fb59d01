// Finds the run that a command's RUN names: a folder, or a server's URL with #NAME at its end.
#ifndef HR_RUN_LOOKUP_H
#define HR_RUN_LOOKUP_H

#include "base/file.h"
#include "store/store.h"

typedef struct {
    const char *folder; // NULL for a URL
    hr_store *store;    // read-only; NULL for a folder whose store is not made yet
    char task[32];
    bool locked;    // for a folder: a learner is starting or at work in it
    double lease_s; // for a URL
} hr_found_run;

bool hr_names_served_run(const char *name);
// Close the store even after a failure.
bool hr_run_look_up(hr_found_run *run, const char *name, hr_error *err);

#endif
