// A run's config: the keys that all tasks share, and the task's own.
#ifndef HR_RUN_CONFIG_H
#define HR_RUN_CONFIG_H

#include "base/file.h"
#include "nn/optimizer.h"
#include "run/settings.h"

#include <stdatomic.h>

typedef struct hr_task hr_task;

typedef enum { HR_SCHEDULE_CONSTANT, HR_SCHEDULE_COSINE } hr_schedule;

typedef enum { HR_BACKEND_C, HR_BACKEND_JAX } hr_backend;

typedef struct {
    int64_t fill, most; // in samples: before the first step, and in the window
    double growth;      // for each sample after the fill
    double reuse;
    double publish_s;
    int64_t gate_every; // or 0
    double gate_share;
} hr_window_settings;

typedef struct {
    const char *name;    // of the run on a server; NULL for the last part of `run`
    const char *weights; // a folder that all hosts share, or NULL
    const char *spool;   // where a cut-off actor keeps its groups; NULL for the default
    double lease_s, patience_s;
} hr_fleet_settings;

typedef struct {
    hr_settings *settings;
    const hr_task *const *tasks; // all there are, ending in NULL
    const hr_task *task;
    void *task_settings;

    hr_path path; // of the file
    const char *task_name, *run, *store;
    int64_t seed;
    int64_t actor_threads, learner_threads; // 0 shares one pool
    int64_t steps;                          // 0 if only `minutes` ends the run
    double minutes;                         // or 0
    int64_t batch, updates, max_staleness, checkpoint_every, keep_checkpoints, patience;
    hr_optimizer_settings optimizer;
    double rate;
    hr_schedule schedule;
    int64_t warmup;
    bool shard, mlcc;
    hr_backend backend;
    struct {
        int precision;
        int64_t data, tensor;
    } jax;                     // the sizes of its mesh; a `data` of 0 is auto
    int64_t eval_every;        // or 0
    int64_t max_disk;          // in bytes; 0 is auto
    hr_window_settings window; // all 0 for a queue
    hr_fleet_settings fleet;
    hr_path store_url;  // `store` with its variables replaced, so never to be shown
    hr_path store_name; // fleet.name, or its default

    // Set by the role that runs, and not by a key.
    struct hr_comm *comm;         // the learner's ranks, or NULL for a lone one
    struct hr_outside *outside;   // or NULL, if this process computes
    struct hr_mlcc_job *mlcc_job; // or NULL
    const atomic_bool *stop;      // ends a wait for the store; may be NULL
    char id[17];                  // of the run, in hexadecimal; empty until it is known
    uint64_t worker;              // by which a learner holds the lease; 0 for other roles
    const json_t *terms;          // of the run, for an actor that joins it from outside; else NULL
    double started; // when the run first began, in seconds since 1970; 0 if it has not
} hr_run_config;

// Close it even after a failure.
bool hr_run_config_open(hr_run_config *config, const char *path, const char *const *overrides,
                        size_t override_count, const hr_task *const *tasks, hr_error *err);
// The config that a run folder holds, wherever that folder is now.
bool hr_run_config_open_saved(hr_run_config *config, const char *folder,
                              const hr_task *const *tasks, hr_error *err);
void hr_run_config_close(hr_run_config *config);

// Whether the key is the loop's, and not a task's.
bool hr_run_config_owns(const hr_run_config *config, const char *key);
// Otherwise its actors only read rows of data, and it is judged by its loss.
bool hr_task_has_rewards(const hr_task *task);

// From 0 to 1, by whichever of steps and minutes is further along.
double hr_run_progress(const hr_run_config *config, int64_t steps_done, double elapsed_s);
// Of the step that follows.
double hr_run_learning_rate(const hr_run_config *config, int64_t steps_done, double elapsed_s);

#endif
