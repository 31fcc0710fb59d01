// How far actors run ahead of the learner: enough groups to feed it, and no more, since a group
// that waits only grows stale. It reads nothing but the store's totals and the time it is given,
// so a run and its simulation (flow.h) share it.
#ifndef HR_RUN_PACE_H
#define HR_RUN_PACE_H

#include "store/store.h"

typedef struct {
    int64_t batch, max_staleness;
    bool timeless;
    int64_t lead, ceiling; // the `lead` and `max_staleness` of the next claim

    bool observed;
    double first_time, last_time;
    hr_store_summary last;
    double step_s; // 0 until a step was seen
    // Sums that forget: seconds in play over all groups, and the groups that arrived, had signal
    // and went stale.
    double played_s, arrived, usable, stale;
} hr_pace;

// `timeless` groups, such as rows of data, never go stale.
hr_pace hr_pace_start(int64_t batch, int64_t max_staleness, bool timeless);
// The summary's claims are taken to last until the next call, so call it after starting groups.
void hr_pace_observe(hr_pace *pace, double time, const hr_store_summary *summary);

#endif
