// What a learner tells the actors of other processes about its run, through the store: the terms
// that they must meet, and the settings that they simply follow.
#ifndef HR_RUN_MANIFEST_H
#define HR_RUN_MANIFEST_H

#include "run/config.h"
#include "store/store.h"

// Once the learner has begun its epoch, and before it publishes weights.
bool hr_manifest_publish(const hr_run_config *config, json_t *terms, hr_store *store,
                         hr_error *err);

// The pointers are into `json`, which the caller frees.
typedef struct {
    json_t *json;          // NULL if no learner has written one yet
    const char *id, *task; // of the run
    json_t *terms, *brief; // as the task gave them; the second may be NULL
    double started, lease_s, minutes, reuse;
    json_int_t steps, batch, updates, max_staleness, fill;
} hr_manifest;

// Refuses another format.
bool hr_manifest_read(hr_manifest *manifest, hr_store *store, hr_error *err);
// Gives the config the run's start time and the learner's pace.
void hr_manifest_follow(const hr_manifest *manifest, hr_run_config *config);

// What this config and its files amount to, by key. The caller owns *terms, even after a failure.
bool hr_manifest_make_terms(json_t **terms, const hr_run_config *config, hr_error *err);
// The first key whose value is not the run's, or NULL.
const char *hr_manifest_difference(const hr_manifest *manifest, json_t *terms);
// Refuses the first of an actor's terms that is not the run's.
bool hr_manifest_check(const hr_manifest *manifest, json_t *terms, hr_error *err);

#endif
