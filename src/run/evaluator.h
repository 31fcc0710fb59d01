// Evaluates checkpoints beside the training, oldest first, and knows which must be kept for that
// or as the best. After load, any thread may call it.
#ifndef HR_RUN_EVALUATOR_H
#define HR_RUN_EVALUATOR_H

#include "run/chore.h"
#include "run/events.h"
#include "run/steps.h"
#include "run/task.h"

// The caller sets the first five. Without eval.every it evaluates nothing, and still guards the
// best checkpoint of earlier starts.
typedef struct {
    const hr_run_config *config;
    hr_team *team;
    const atomic_bool *stop; // abandons the evaluation in progress, which the next start repeats
    hr_chore *after_each;    // asked whenever a checkpoint may have become dispensable
    hr_events *events;

    hr_chore chore;
    json_t *identity, *settings;
    pthread_mutex_t lock, team_lock, file_lock;
    hr_steps waiting; // with the one in progress
    hr_steps scored;  // under the present settings
    hr_steps rivals;  // scored only under earlier settings, so that one of them may be the best
    int64_t in_progress;
    json_t *best;
    bool has_history, warned_of_delay;
} hr_evaluator;

// Forgets the results after `step`, where the run resumes. Close it even after a failure.
bool hr_evaluator_load(hr_evaluator *evaluator, int64_t step, hr_error *err);
// Begins with what earlier starts left undone.
bool hr_evaluator_start(hr_evaluator *evaluator, hr_error *err);
void hr_evaluator_close(hr_evaluator *evaluator);

// Whether eval.every asks for this step.
bool hr_evaluator_is_due(const hr_evaluator *evaluator, int64_t step);
// The step must have its checkpoint. Does nothing if it has its score too.
bool hr_evaluator_add(hr_evaluator *evaluator, int64_t step, hr_error *err);
// Returns once nothing is waiting or `stop` is set, and logs the best or what is left.
bool hr_evaluator_finish(hr_evaluator *evaluator, hr_error *err);
size_t hr_evaluator_backlog(hr_evaluator *evaluator);

// Waits for the evaluation in progress, and holds up the next until the team is returned.
hr_team *hr_evaluator_borrow_team(hr_evaluator *evaluator);
void hr_evaluator_return_team(hr_evaluator *evaluator);

typedef enum { HR_HOLD_NONE, HR_HOLD_WAITING, HR_HOLD_BEST } hr_hold;

// Why a checkpoint must stay. One that is free and not the last never becomes held again.
hr_hold hr_evaluator_hold(hr_evaluator *evaluator, int64_t step);
// Gives up an evaluation that has not begun, for lack of disk, and says whether it did.
bool hr_evaluator_skip(hr_evaluator *evaluator, int64_t step);

#endif
