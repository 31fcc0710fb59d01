// A whole run in one process: the actor and the learner as threads, over the store.
#ifndef HR_RUN_TRAIN_H
#define HR_RUN_TRAIN_H

#include "run/config.h"

#include <stdatomic.h>

typedef struct {
    int threads;
    bool fresh;
    // Called once the roles are about to start. From then on, setting `stop` ends the run with a
    // checkpoint; it is safe to set from a signal handler.
    void (*on_start)(void);
    atomic_bool *stop;
} hr_train_options;

bool hr_train(hr_run_config *config, const hr_train_options *options, hr_error *err);

#endif
