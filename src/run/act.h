// An actor as a process of its own: it waits for its run, joins it, and plays until it is finished.
#ifndef HR_RUN_ACT_H
#define HR_RUN_ACT_H

#include "run/courier.h"

typedef struct {
    int threads;
    const atomic_bool *stop;
    hr_event_listener *listener; // may be NULL
} hr_act_options;

bool hr_act(hr_run_config *config, const hr_act_options *options, hr_error *err);

#endif
