#include "run/pace.h"

#include <math.h>

static const double least_memory_groups = 48, newest_step_weight = 0.3;
// In standard deviations of a count of groups.
static const double feeding_margin = 2, signal_margin = 1.5;
// Quicker than a real model's, so that slow tools get every place that staleness allows at once.
static const double unseen_step_s = 0.05;
static const double least_signal_share = 0.125;

// A short lead would gain timeless groups nothing, and make steps of milliseconds wait for polling.
hr_pace hr_pace_start(int64_t batch, int64_t max_staleness, bool timeless) {
    return (hr_pace){.batch = batch,
                     .max_staleness = max_staleness,
                     .timeless = timeless,
                     .lead = timeless ? INT64_MAX : 2 * batch,
                     .ceiling = max_staleness};
}

static void learn_from(hr_pace *pace, double time, const hr_store_summary *now) {
    const hr_store_summary *then = &pace->last;
    double arrived = (double)(now->delivered.groups - then->delivered.groups);
    double kept = exp(-arrived / fmax(least_memory_groups, 2 * (double)now->claimed));
    double stale = now->ledger.stale > then->ledger.stale
                       ? (double)(now->ledger.stale - then->ledger.stale) *
                             (double)now->delivered.groups / (double)now->ledger.produced
                       : 0;
    pace->played_s = kept * (pace->played_s + (double)then->claimed * (time - pace->last_time));
    pace->arrived = kept * (pace->arrived + arrived);
    pace->usable = kept * (pace->usable + (double)(now->delivered.usable - then->delivered.usable));
    pace->stale = kept * pace->stale + stale;
    if (now->step > then->step && now->busy_s > then->busy_s) {
        double step_s = (now->busy_s - then->busy_s) / (double)(now->step - then->step);
        pace->step_s += (pace->step_s > 0 ? newest_step_weight : 1) * (step_s - pace->step_s);
    }
}

// Little's law. Groups still in play count with their time so far, so a long tail shows before it
// has arrived.
static double groups_to_feed(const hr_pace *pace) {
    double batch = (double)pace->batch;
    double in_play = batch / pace->step_s * pace->played_s / fmax(0.5, pace->usable - pace->stale);
    // Groups start just after a take, so by the next one half a batch more has arrived than on
    // average.
    return batch + fmax(batch / 2, in_play - batch / 2 + feeding_margin * sqrt(in_play));
}

// Waiting to learn the step time would starve the learner for a whole episode after its first step.
static double groups_before_first_step(const hr_pace *pace, double time) {
    bool hungry = pace->last.ready < pace->batch;
    return (double)pace->batch *
           (2 + (hungry ? floor((time - pace->first_time) / unseen_step_s) : 0));
}

// The store counts every claim as a place in a batch, but those without signal will take none.
static int64_t batches_without_signal(const hr_pace *pace) {
    double share = fmax(least_signal_share, (pace->usable + 2) / (pace->arrived + 2));
    double claimed = (double)pace->last.claimed;
    double spare = claimed * (1 - share) - signal_margin * sqrt(claimed * share * (1 - share));
    return spare > 0 ? (int64_t)spare / pace->batch : 0;
}

void hr_pace_observe(hr_pace *pace, double time, const hr_store_summary *summary) {
    // A synchronous run must not depend on the clock.
    if (pace->max_staleness == 0)
        return;
    if (pace->observed)
        learn_from(pace, time, summary);
    else
        pace->first_time = time;
    pace->observed = true;
    pace->last = *summary;
    pace->last_time = time;
    double lead = pace->step_s > 0 ? groups_to_feed(pace) : groups_before_first_step(pace, time);
    pace->lead = pace->timeless ? INT64_MAX : (int64_t)ceil(fmin(lead, 1e15));
    pace->ceiling = pace->max_staleness + batches_without_signal(pace);
}
