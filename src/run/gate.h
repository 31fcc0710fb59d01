// With gate.every, actors get new weights only once these have beaten the ones that they have. The
// match runs on a thread of its own, and its winner is kept in RUN/gate.bin.
#ifndef HR_RUN_GATE_H
#define HR_RUN_GATE_H

#include "run/evaluator.h"

// The caller sets the first two.
typedef struct {
    const hr_run_config *config;
    hr_evaluator *evaluator; // lends its team

    hr_chore chore;
    hr_store *store;
    hr_buf holder, challenger;
    int64_t challenger_step;
    _Atomic int64_t holder_step;
    atomic_bool stop;
} hr_gate;

// Publishes the last winner, or else `weights`, which are those of `step`, where the run resumes.
// Close it even after a failure.
bool hr_gate_start(hr_gate *gate, int64_t epoch, const hr_buf *weights, int64_t step,
                   hr_error *err);
// Does nothing while a match is in progress. Otherwise it swaps the buffer for one of its own.
void hr_gate_offer(hr_gate *gate, hr_buf *weights, int64_t step);
// Abandons the match in progress, and ends the thread.
void hr_gate_stop(hr_gate *gate);
void hr_gate_close(hr_gate *gate);
// For a run that goes on without a gate, whose last winner will fall behind.
bool hr_gate_forget(const char *run, hr_error *err);

#endif
