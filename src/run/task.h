// What a task gives the loop: how to act, and how records become a gradient. The loop sees only
// opaque records and named f32 tensors.
#ifndef HR_RUN_TASK_H
#define HR_RUN_TASK_H

#include "nn/weights.h"
#include "run/arrays.h"
#include "run/config.h"
#include "store/store.h"

#include <stdatomic.h>

// A role is opened, which checks its input and plans `bytes` of memory, and then loaded.
// It is closed even after a failure.
typedef struct {
    bool (*open)(void **learner, const hr_run_config *config, hr_team *team, size_t *bytes,
                 hr_error *err);
    bool (*load)(void *learner, hr_error *err);
    void (*close)(void *learner);
    // What trains. Laid out by open, and given its starting values by load.
    hr_weights *(*parameters)(void *learner);
    // By config key, what a resumed run may not change. The caller owns the object.
    json_t *(*identity)(void *learner);
    // Adds to `gradient`, and sets "loss" and whatever else is of interest in `metrics`. A batch
    // is given learn.updates times, with a step of the optimizer after each; `update` counts from
    // 0. NULL for a task with a window. With config->comm every rank gets the whole batch, adds the
    // gradient of its own share, and sets the metrics of the whole. The loop sums the gradients,
    // unless the parameters are spread; hr_comm_sum_from lets it begin early.
    bool (*compute)(void *learner, const hr_stored_group *groups, size_t count, int update,
                    float *gradient, json_t *metrics, hr_error *err);
    // The type in which actors get the parameters. NULL if they need none.
    hr_type (*published_type)(void *learner);
    // Whether the starting values are the untrained model, which actors have. NULL likewise.
    bool (*starts_untrained)(void *learner);
} hr_learner_calls;

typedef struct {
    const void *sample;
    uint64_t seed; // for whatever else is random about this use of it
} hr_draw;

typedef struct {
    const hr_buf *challenger, *holder; // as actors get them
    int64_t step;                      // of the challenger
    const json_t *identity;            // of the run
    hr_team *team;
    const atomic_bool *stop; // once it is set, the result is not used
} hr_challenge;

// For a task that learns from a replay window, and not from each group once. A group's header gives
// its number of samples as `sampled_tokens`.
typedef struct {
    const char *group_name, *sample_name; // in the plural
    // Once the learner is open. A multiple of the alignment that a sample needs.
    size_t (*sample_size)(void *learner);
    // Appends the record's samples. If hr_is_damage, the group fails, and the run goes on.
    bool (*unpack)(void *learner, const hr_buf *record, hr_buf *samples, hr_error *err);
    // As the learner's, but each update has a new batch.
    bool (*compute)(void *learner, const hr_draw *draws, size_t count, int update, float *gradient,
                    json_t *metrics, hr_error *err);
    // Plays the gate's match, in the memory planned for an evaluation, and gives the challenger's
    // share of the points. NULL if the task has no gate.
    bool (*challenge)(const hr_run_config *config, const hr_challenge *challenge, double *share,
                      hr_error *err);
} hr_window_calls;

// For a learner outside (run/outside.h). With config->outside, the task's own learner plans and
// loads no more than the weights that a run makes itself, and never computes.
typedef struct {
    json_t *(*describe)(void *learner); // the plan's "model"
    // A queue's groups, or one update's draws. Adds to the arrays, and to the step's metrics.
    bool (*pack)(void *learner, const hr_stored_group *groups, const hr_draw *draws, int lanes,
                 hr_arrays *arrays, json_t *metrics, hr_error *err);
} hr_outside_calls;

// For tensors that the optimizer does not touch, such as a moving average of the parameters. They
// are checkpointed, and actors, evaluations and exports get them in place of the parameters.
typedef struct {
    // All f32. Laid out by the learner's open, and given their starting values by its load.
    hr_weights *(*tensors)(void *learner);
    // After each change of the parameters, with the number of those so far.
    void (*follow)(void *learner, int64_t updates);
} hr_kept_calls;

typedef struct {
    bool (*open)(void **actor, const hr_run_config *config, hr_team *team, size_t *bytes,
                 hr_error *err);
    bool (*load)(void *actor, hr_error *err);
    void (*close)(void *actor);
    // Before the first weights of each epoch, with the task's brief or NULL. May be NULL.
    bool (*follow)(void *actor, json_t *brief, hr_error *err);
    // The parameters as safetensors, or no bytes for the untrained model.
    bool (*set_weights)(void *actor, const hr_buf *weights, int64_t step, hr_error *err);
    bool (*has_room)(void *actor);
    bool (*start)(void *actor, int64_t group, hr_error *err);
    // Does a little work and sets *worked; with none to do, waits up to `max_wait` for some. With a
    // window it is not called while the learner is behind.
    bool (*advance)(void *actor, double max_wait, bool *worked, hr_error *err);
    // Sets *finished if a group is, and then appends its record. The header's named sums last until
    // the next call; run/curves.h has the rule for their names.
    bool (*collect)(void *actor, hr_group_header *header, hr_buf *record, bool *finished,
                    hr_error *err);
    // The run's steps where they follow from the data, or else the config's. May be NULL.
    int64_t (*steps)(void *actor);
    // Sets how many episodes are generating and waiting. May be NULL.
    void (*count)(void *actor, hr_load *load);
    // Gives up the groups in play; only close follows. May be NULL.
    void (*abandon)(void *actor);
} hr_actor_calls;

// A checkpoint's parameters, and the identity of the run that trained them.
typedef struct {
    hr_path weights;
    const json_t *identity;
    int64_t step;
} hr_trained;

typedef struct {
    const hr_trained *trained; // NULL for the untrained model
    hr_team *team;
    // Given during training. Then nothing is drawn, memory was planned already, and once it is set
    // the evaluation ends with no result.
    const atomic_bool *stop;
} hr_evaluation;

static inline bool hr_evaluation_is_stopped(const hr_evaluation *evaluation) {
    return evaluation->stop && atomic_load(evaluation->stop);
}

typedef struct {
    const char *folder;
    const char *gguf; // the file to write in that folder, or NULL for safetensors
    bool merge;
    hr_type type;
} hr_export_options;

enum { HR_TASK_TABLES = 4 };

typedef struct {
    const char *key, *value; // the second as YAML
} hr_default;

struct hr_task {
    const char *name;
    const hr_setting_rows *settings[HR_TASK_TABLES]; // fill in config->task_settings
    size_t settings_size;
    const hr_default *defaults; // its own, for keys of the loop; ends with {0}. May be NULL
    // Adds rows whose keys depend on the config, with offsets as in the tables. May be NULL.
    bool (*more_settings)(hr_run_config *config, hr_made_rows *rows, hr_error *err);
    // Once the tables are applied, works out what follows from several keys. May be NULL.
    void (*settle)(hr_run_config *config);
    const hr_learner_calls *learner;
    const hr_actor_calls *actor;
    const hr_window_calls *window;   // NULL for a queue
    const hr_kept_calls *kept;       // may be NULL
    const hr_outside_calls *outside; // may be NULL
    bool suits_muon;                 // it marks tensors for that optimizer
    int64_t (*group_size)(const hr_run_config *config);
    // Adds, by config key, what an actor must share with the learner. A file counts by its content.
    // It loads no weights and starts no environment. May be NULL.
    bool (*terms)(const hr_run_config *config, json_t *terms, hr_error *err);
    // For the learner, as an epoch begins in which new groups count from `next_id`: keeps the run
    // folder's notes on what trains, and may give a *brief for the actors. May be NULL.
    bool (*brief)(const hr_run_config *config, int64_t next_id, json_t **brief, hr_error *err);
    // The memory that an evaluation needs beside the open roles.
    bool (*plan_evaluation)(const hr_run_config *config, hr_team *team, size_t *bytes,
                            hr_error *err);
    // The caller owns *result. It has "episodes", and "elo" or else "reward_mean" or else "loss".
    bool (*evaluate)(const hr_run_config *config, const hr_evaluation *evaluation, json_t **result,
                     hr_error *err);
    // Whether a change of the key outdates earlier results. If NULL, most keys do.
    bool (*bears_on_scores)(const char *key);
    bool (*export)(const hr_run_config *config, const hr_trained *trained,
                   const hr_export_options *options, hr_team *team, hr_error *err);
    // Appends to `episodes` an object for each one of the group.
    bool (*describe)(const hr_stored_group *group, json_t *episodes, hr_error *err);
};

#endif
