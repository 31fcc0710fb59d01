// What `train` and `learner` share.
#ifndef HR_CLI_TRAINING_H
#define HR_CLI_TRAINING_H

#include "cli/cli.h"

#define HR_TRAINING_FLAGS                                                                          \
    {                                                                                              \
        {"fresh", NULL, "start anew, and keep the old folder as RUN.old-N"}, HR_FLAG_THREADS, {    \
            "json", NULL, "print the final status as JSON"                                         \
        }                                                                                          \
    }

bool hr_run_training(const hr_args *args, bool learner_only, hr_error *err);

#endif
