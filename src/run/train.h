// A run's learner, and the actor that its process may have beside it, as threads over the store.
#ifndef HR_RUN_TRAIN_H
#define HR_RUN_TRAIN_H

#include "run/config.h"

#include <stdatomic.h>

typedef struct {
    int threads;
    bool fresh;
    // Called once the roles are about to start, or to stand by. From then on, setting `stop` ends
    // the run with a checkpoint; it is safe to set from a signal handler.
    void (*on_start)(void);
    atomic_bool *stop;
    // Leaves the playing of episodes to other processes, and stands by if the run has a learner.
    bool learner_only;
} hr_train_options;

// For a lone learner or the leader of ranks.
bool hr_train(hr_run_config *config, const hr_train_options *options, hr_error *err);

#endif
