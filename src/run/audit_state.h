// What the stages of an audit share. They run in the order of their declarations.
#ifndef HR_RUN_AUDIT_STATE_H
#define HR_RUN_AUDIT_STATE_H

#include "run/audit.h"
#include "run/audit_fit.h"
#include "run/flow.h"
#include "run/task.h"

typedef enum {
    HR_LATENCY_RESET,
    HR_LATENCY_REPLY, // to a step, unless it is the last
    HR_LATENCY_LAST_REPLY,
    HR_LATENCY_EPISODE, // all of its replies
    HR_LATENCY_GROUP,   // its slowest episode
    HR_LATENCY_KINDS
} hr_latency_kind;

typedef struct {
    hr_run_config config; // a shallow copy, whose run folder is the temporary one
    const hr_audit_options *options;
    hr_team *actor_team, *learner_team;
    void *actor, *learner;
    size_t actor_bytes, learner_bytes, evaluation_bytes, available_bytes;
    hr_optimizer optimizer;
    hr_store *store;
    hr_weights_version version;
    hr_buf published, fetched;

    hr_probe probe;
    hr_stored_group *played; // by id
    size_t played_count, played_capacity;
    double actor_busy_s;

    hr_verdict taught; // of the groups that train: no_signal stands in if no group is usable
    hr_samples step_times;
    double store_group_s, trained_tokens;

    hr_flow_group *groups; // those that were replayed come first
    size_t group_count, group_capacity, replayed_count;
    hr_samples latencies[HR_LATENCY_KINDS];
    size_t failures, most_at_once; // in episodes

    hr_flow_model model;
} hr_audit_state;

// Gives the actor its first weights.
bool hr_audit_begin(hr_audit_state *audit, hr_error *err);
// Plays groups to their end.
bool hr_audit_play(hr_audit_state *audit, hr_error *err);
// Passes them through the store and the learner.
bool hr_audit_learn(hr_audit_state *audit, hr_error *err);
// Sends the environment the same requests again, many at once and with no model in the way.
bool hr_audit_replay(hr_audit_state *audit, hr_error *err);
bool hr_audit_report(hr_audit_state *audit, json_t **report, hr_error *err);

static inline bool hr_audit_goes_on(const hr_audit_state *audit, hr_error *err) {
    return !atomic_load(audit->options->stop) || hr_fail(err, "the audit was interrupted");
}

#endif
