// Where the learner's loop meets a learner outside, which computes and holds the weights. The loop
// queues requests, and runs up to a batch ahead of their answers. So a step is committed to the
// store as it is handed out, which a resume undoes like any other. Safe from any thread.
#ifndef HR_RUN_OUTSIDE_H
#define HR_RUN_OUTSIDE_H

#include "run/arrays.h"
#include "run/metrics.h"
#include "run/progress.h"
#include "store/store.h"

typedef struct hr_outside hr_outside;

typedef struct hr_errand {
    bool trains; // or else it saves
    int64_t step;
    double rate;
    hr_arrays arrays;
    bool publish;
    hr_path checkpoint; // or empty
    struct hr_errand *next;
} hr_errand;

// Accepts NULL.
void hr_errand_free(hr_errand *request);

// Whether the config's task can be trained from outside.
bool hr_outside_check(const hr_run_config *config, hr_error *err);
bool hr_outside_open(hr_outside **out, hr_error *err);
void hr_outside_close(hr_outside *outside);

// For the loop. Each wait fails once the learner has abandoned the run.

// Takes the plan, and waits for the learner to ask for work. Published weights must fit `tensors`.
bool hr_outside_begin(hr_outside *outside, json_t *plan, const hr_weights *tensors, int *lanes,
                      hr_error *err);
// Until fewer than `steps` are unanswered.
bool hr_outside_await_steps(hr_outside *outside, int steps, hr_error *err);

// What is written down when a step is answered.
typedef struct {
    json_t *metrics;
    hr_run_position position;
    hr_metrics *file;
    hr_progress *progress;
} hr_step_note;

// Takes the arrays, and copies the metrics. Fewer than two steps may be unanswered.
bool hr_outside_train(hr_outside *outside, hr_arrays *arrays, double rate, hr_step_note note,
                      hr_error *err);
// Gives the commit the time of the steps that were answered since the last call, and returns how
// many in a row were skipped.
int hr_outside_collect(hr_outside *outside, hr_step_commit *commit);
// One at a time. `checkpoint` may be NULL.
bool hr_outside_ask_to_save(hr_outside *outside, int64_t step, bool publish, const char *checkpoint,
                            hr_error *err);
// Also waits for that step's answer. Replaces `weights` if they were asked for.
bool hr_outside_await_saved(hr_outside *outside, hr_buf *weights, hr_error *err);
// Whether a step is unanswered.
bool hr_outside_is_busy(hr_outside *outside);
// From here on nothing is written down, and no wait is for the learner.
void hr_outside_detach(hr_outside *outside);
// Last, with NULL or the run's failure.
void hr_outside_end(hr_outside *outside, const hr_error *failure);

// For the learner, as headrace.h describes them.

// Appends nothing if the run has ended without one.
bool hr_outside_await_plan(hr_outside *outside, hr_buf *plan, hr_error *err);
// The caller owns *request, which is NULL at the end.
bool hr_outside_next(hr_outside *outside, int lanes, hr_errand **request, hr_error *err);
bool hr_outside_trained(hr_outside *outside, json_t *metrics, double busy_s, hr_error *err);
bool hr_outside_saved(hr_outside *outside, const void *weights, size_t size, hr_error *err);
void hr_outside_abandon(hr_outside *outside, const char *reason, atomic_bool *stop);
bool hr_outside_is_abandoned(hr_outside *outside, hr_error *err);

#endif
