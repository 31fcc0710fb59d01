// A run's task, and the checkpoint that --checkpoint chooses.
#ifndef HR_CLI_TRAINED_H
#define HR_CLI_TRAINED_H

#include "cli/cli.h"
#include "run/checkpoint.h"
#include "run/folder.h"
#include "task/tasks.h"

#define HR_FLAG_CHECKPOINT                                                                         \
    { "checkpoint", "last|best|N", "the newest (default), the best evaluated, or that of step N" }

// The caller owns record->identity, which `trained` points to.
static inline bool hr_args_checkpoint(const hr_args *args, const char *run, hr_run_record *record,
                                      hr_trained *trained, int64_t *step, hr_error *err) {
    const char *which = hr_args_text(args, "checkpoint");
    if (!hr_run_record_load(record, run, err))
        return false;
    trained->identity = record->identity;
    if (!hr_checkpoint_find(run, which ? which : "last", &trained->weights, step, err))
        return false;
    trained->step = *step;
    return true;
}

#endif
