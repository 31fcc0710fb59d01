// Actors that cannot read the published weights deliver nothing, and a learner without episodes
// makes no new ones. So a learner that has long been waiting publishes the same weights again.
#ifndef HR_RUN_REPUBLISH_H
#define HR_RUN_REPUBLISH_H

#include "run/recorder.h"

// Start from {0}.
typedef struct {
    double due_at, interval_s;
} hr_republisher;

// On the learner's thread, after each attempt to take a batch, and with its store.
bool hr_republish_if_starved(hr_republisher *self, bool fed, hr_recorder *recorder, hr_store *store,
                             hr_error *err);

#endif
