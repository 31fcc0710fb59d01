// A seeded simulation of a run: measured groups pass through the actor, the environment, the store
// and the learner, under the store's own admission rule and the actor's own pace.
#ifndef HR_RUN_FLOW_H
#define HR_RUN_FLOW_H

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

// A wait for the environment, and then the turn that its reply starts.
typedef struct {
    double wait_s;
    double steps;  // of the actor; 0 after the last reply
    double work_s; // what the turn adds to those steps in all
} hr_flow_turn;

typedef struct {
    hr_flow_turn *turns; // at least one
    size_t count;
} hr_flow_episode;

typedef struct {
    hr_flow_episode *episodes; // at least one
    size_t count;
    bool usable;
    bool timeless; // no weights played it, so it never goes stale
} hr_flow_group;

// What was measured. Times are those of a role that has its threads to itself.
typedef struct {
    const hr_flow_group *groups; // drawn at random; at least one is usable
    size_t group_count;
    const double *step_times; // the learner's, likewise
    size_t step_count;
    double learner_gap_s;    // between two steps, when a batch is ready
    double publish_s;        // from a commit until actors can have its weights
    double actor_step_s;     // whatever the step holds
    double actor_group_s;    // to start and deliver a group
    double actor_update_s;   // to take new weights
    double request_s;        // if the environment has a queue, the time that each request holds it
    double overlap_speed;    // of each role while both compute: 1 on cores of their own
    int64_t most_generating; // no group starts while this many episodes are with one actor
} hr_flow_model;

typedef struct {
    int64_t batch, max_staleness, actors;
    int64_t concurrency; // the most episodes in flight
    bool fills;          // up to that, however many are generating
    int64_t steps;       // the run ends at these or at `seconds`; 0 is no limit, for one of them
    double seconds;
} hr_flow_plan;

typedef struct {
    double utilization, stale_share; // as `status` gives them
    double staleness;                // the mean of the trained groups
    double in_flight;                // the mean of the groups in play
    double steps, seconds;           // of the whole run, from the start of its first group
    double learner_busy_s, actor_busy_s;
} hr_flow_result;

// Simulates up to `horizon` steps, and carries the pace of their second half on to the end.
// The result is the mean of several runs, and always the same.
bool hr_flow_simulate(const hr_flow_model *model, const hr_flow_plan *plan, int64_t horizon,
                      hr_flow_result *result, hr_error *err);

#endif
