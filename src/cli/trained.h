// The checkpoint of a run that --checkpoint chooses.
#ifndef HR_CLI_TRAINED_H
#define HR_CLI_TRAINED_H

#include "cli/cli.h"
#include "run/checkpoint.h"
#include "run/folder.h"
#include "run/task.h"

#define HR_FLAG_CHECKPOINT                                                                         \
    { "checkpoint", "last|N", "the newest checkpoint (default), or that of step N" }

// The caller owns record->identity, which `trained` points to.
static inline bool hr_args_checkpoint(const hr_args *args, const char *run, hr_run_record *record,
                                      hr_trained *trained, int64_t *step, hr_error *err) {
    const char *which = hr_args_text(args, "checkpoint");
    if (!hr_run_record_load(record, run, err))
        return false;
    trained->identity = record->identity;
    return hr_checkpoint_find(run, which ? which : "last", &trained->weights, step, err);
}

#endif
