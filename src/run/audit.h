// Measures each part of a run alone, and forecasts the run. It writes only to a temporary folder.
#ifndef HR_RUN_AUDIT_H
#define HR_RUN_AUDIT_H

#include "run/config.h"

#include <stdatomic.h>

typedef struct {
    int threads;
    double seconds;                    // for which groups are started
    double learner_price, actor_price; // of a machine for an hour; NaN if not given
    // Called once there is a folder to remove. From then on, setting `stop` fails the audit.
    void (*on_start)(void);
    const atomic_bool *stop;
} hr_audit_options;

// The caller owns *report, which docs/audit.md describes.
bool hr_audit(const hr_run_config *config, const hr_audit_options *options, json_t **report,
              hr_error *err);
// A report's `bottleneck` and `limit`, in words.
const char *hr_audit_explain(const char *bottleneck, const char *limit);
// Why following a report may yet learn little, as a new array of sentences.
json_t *hr_audit_warnings(const json_t *report);

// As RUN/audit.json, for the dashboard.
bool hr_audit_save(const char *run, json_t *report, hr_error *err);
// The caller owns *saved, which has `time` and `report`, or is NULL if there is no such file.
bool hr_audit_load(const char *run, json_t **saved, hr_error *err);

#endif
