// The store's and the learner's part of an audit: whole steps, at a learning rate of 0.
#include "run/audit_state.h"

#include "base/clock.h"
#include "base/log.h"

#include <math.h>
#include <stdlib.h>

enum { LEAST_STEPS = 2, MOST_STEPS = 64 };

static const int64_t no_limit = INT32_MAX;

typedef struct {
    hr_audit_state *audit;
    hr_stored_group *batch;
    size_t next;
    double delivering_s, between_s, publishing_s, updating_s; // over all steps
} learning;

static bool publish(hr_audit_state *audit, hr_error *err) {
    const hr_learner_calls *calls = audit->config.task->learner;
    if (!calls->published_type)
        return audit->version.epoch || hr_store_publish(audit->store, NULL, 0, err);
    const hr_weights *parameters = calls->parameters(audit->learner);
    hr_write_options options = {.type = calls->published_type(audit->learner)};
    hr_buf_truncate(&audit->published, 0);
    return hr_weights_append(parameters, parameters->data, &options, &audit->published, err) &&
           hr_store_publish(audit->store, audit->published.data, audit->published.size, err);
}

static bool update_actor(hr_audit_state *audit, hr_error *err) {
    bool fetched;
    return hr_store_fetch_weights(audit->store, &audit->version, &audit->fetched, &fetched, err) &&
           audit->config.task->actor->set_weights(audit->actor, &audit->fetched,
                                                  audit->version.step, err);
}

// Even an untrained adapter is sent, since the actor computes with one for most of a run.
bool hr_audit_begin(hr_audit_state *audit, hr_error *err) {
    int64_t epoch;
    return hr_store_begin_epoch(audit->store, 0, &epoch, err) && publish(audit, err) &&
           update_actor(audit, err);
}

static size_t count_played(const hr_audit_state *audit, hr_verdict verdict) {
    size_t count = 0;
    for (size_t i = 0; i < audit->played_count; i++)
        count += audit->played[i].header.verdict == verdict;
    return count;
}

static bool deliver_group(learning *self, hr_error *err) {
    hr_audit_state *audit = self->audit;
    const hr_stored_group *group;
    do
        group = &audit->played[self->next++ % audit->played_count];
    while (group->header.verdict != audit->taught);
    hr_claim_request request = {.weights = audit->version,
                                .batch = audit->config.batch,
                                .max_staleness = no_limit,
                                .lead = no_limit,
                                .ttl_s = 3600};
    hr_claim claim;
    if (!hr_store_claim(audit->store, &request, &claim, err))
        return false;
    hr_group_header header = group->header;
    header.id = claim.id;
    header.verdict = HR_VERDICT_USABLE;
    return hr_store_deliver(audit->store, &header, group->record.data, group->record.size, err);
}

static bool compute(learning *self, hr_error *err) {
    hr_audit_state *audit = self->audit;
    const hr_learner_calls *calls = audit->config.task->learner;
    json_t *metrics = json_object();
    bool ok = metrics || hr_no_memory(err);
    hr_team_enter(audit->learner_team);
    double start = hr_now();
    for (int update = 0; ok && update < audit->config.updates; update++) {
        ok = calls->compute(audit->learner, self->batch, (size_t)audit->config.batch, update,
                            audit->optimizer.gradient, metrics, err);
        if (ok)
            hr_optimizer_step(&audit->optimizer, audit->learner_team,
                              (float *)calls->parameters(audit->learner)->data, 0);
    }
    ok = ok && hr_samples_add(&audit->step_times, hr_now() - start, err);
    hr_team_leave(audit->learner_team);
    audit->trained_tokens += json_number_value(json_object_get(metrics, "tokens"));
    json_decref(metrics);
    return ok;
}

static double lap(double *since) {
    double before = *since;
    *since = hr_now();
    return *since - before;
}

static bool take_step(learning *self, hr_error *err) {
    hr_audit_state *audit = self->audit;
    double since = hr_now();
    bool ok = hr_audit_goes_on(audit, err), taken;
    for (int64_t i = 0; ok && i < audit->config.batch; i++)
        ok = deliver_group(self, err);
    self->delivering_s += lap(&since);
    ok = ok && hr_store_take(audit->store, audit->config.batch, no_limit, self->batch, &taken, err);
    self->between_s += lap(&since);
    ok = ok && compute(self, err);
    lap(&since);
    ok = ok &&
         hr_store_commit(audit->store, &(hr_step_commit){.step = audit->version.step + 1}, err);
    self->between_s += lap(&since);
    ok = ok && publish(audit, err);
    self->publishing_s += lap(&since);
    ok = ok && update_actor(audit, err);
    self->updating_s += lap(&since);
    return ok;
}

// A checkpoint holds the parameters and each moment, which are all of one size.
static bool time_checkpoint(const hr_audit_state *audit, double *seconds, hr_error *err) {
    const hr_weights *parameters = audit->config.task->learner->parameters(audit->learner);
    double start = hr_now();
    bool ok = hr_file_write(hr_path_join(audit->config.run, "checkpoint").text, parameters->data,
                            parameters->size, err);
    *seconds = (hr_now() - start) * (1 + audit->optimizer.moment_count);
    return ok;
}

static bool take_steps(learning *self, hr_error *err) {
    hr_audit_state *audit = self->audit;
    // The first step also pays for touching its memory, and is not counted.
    if (!take_step(self, err))
        return false;
    audit->step_times.count = 0;
    audit->trained_tokens = self->delivering_s = self->between_s = self->publishing_s =
        self->updating_s = 0;
    double ends_at = hr_now() + audit->options->seconds;
    while (audit->step_times.count < LEAST_STEPS ||
           (audit->step_times.count < MOST_STEPS && hr_now() < ends_at))
        if (!take_step(self, err))
            return false;
    double steps = (double)audit->step_times.count, checkpoint_s;
    if (!time_checkpoint(audit, &checkpoint_s, err))
        return false;
    audit->store_group_s = self->delivering_s / steps / (double)audit->config.batch;
    audit->model.actor_group_s += audit->store_group_s;
    audit->model.actor_update_s = self->updating_s / steps;
    // Writing goes on beside the next step, which waits only for what is left of it.
    double publish_s = audit->model.publish_s = self->publishing_s / steps;
    double step_s = hr_quantile(audit->step_times.values, audit->step_times.count, 0.5);
    double checkpoints = 1 / (double)audit->config.checkpoint_every;
    audit->model.learner_gap_s = self->between_s / steps +
                                 (1 - checkpoints) * fmax(0, publish_s - step_s) +
                                 checkpoints * fmax(0, publish_s + checkpoint_s - step_s);
    audit->model.step_times = audit->step_times.values;
    audit->model.step_count = audit->step_times.count;
    return true;
}

bool hr_audit_learn(hr_audit_state *audit, hr_error *err) {
    if (count_played(audit, HR_VERDICT_FAILED) == audit->played_count)
        return hr_fail(err,
                       "every episode of %zu groups failed, for the reasons above, so there "
                       "is nothing to measure",
                       audit->played_count);
    hr_log("measuring the store and the learner");
    audit->taught =
        count_played(audit, HR_VERDICT_USABLE) ? HR_VERDICT_USABLE : HR_VERDICT_NO_SIGNAL;
    learning self = {
        .audit = audit,
        .batch = calloc((size_t)audit->config.batch, sizeof *self.batch),
    };
    bool ok = (self.batch || hr_no_memory(err)) && take_steps(&self, err);
    for (int64_t i = 0; self.batch && i < audit->config.batch; i++)
        hr_buf_free(&self.batch[i].record);
    free(self.batch);
    return ok;
}
