// Removes old checkpoints and episodes, on a thread of its own, to keep a run within
// learn.keep_checkpoints and learn.max_disk.
#ifndef HR_RUN_PRUNER_H
#define HR_RUN_PRUNER_H

#include "run/evaluator.h"

typedef struct {
    hr_chore chore; // asking it makes one pass
    const hr_run_config *config;
    hr_evaluator *evaluator;
    hr_store *store;
    int64_t trimming_step; // the latest checkpoint that trimming has come to
    bool warned;
} hr_pruner;

// Close it even after a failure.
bool hr_pruner_start(hr_pruner *pruner, hr_evaluator *evaluator, int64_t epoch, hr_error *err);
void hr_pruner_close(hr_pruner *pruner);

#endif
