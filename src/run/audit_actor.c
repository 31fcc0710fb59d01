// The actor's part of an audit: it plays groups, all of them to their end.
#include "run/audit_state.h"

#include "base/clock.h"
#include "base/log.h"

// An environment that serves one request at a time finishes no group until it has nearly finished
// all, so more are let in only as groups come out.
enum { FIRST_EPISODES = 64, MOST_EPISODES = 256 };
enum { ENOUGH_GROUPS = 256, ENOUGH_BATCHES = 8, TRIES_FOR_A_GROUP_WITH_SIGNAL = 16 };

static const double idle_wait_s = 0.001;

typedef struct {
    hr_audit_state *audit;
    double ends_at, chores_s;
    size_t finished, usable;
} playing;

static bool wants_group(const playing *self) {
    const hr_audit_state *audit = self->audit;
    size_t batch = (size_t)audit->config.batch, started = audit->played_count;
    size_t size = (size_t)audit->config.task->group_size(&audit->config);
    size_t open = started - self->finished;
    if (open > 0 &&
        (open * size >= FIRST_EPISODES + self->finished * size || open * size >= MOST_EPISODES))
        return false;
    if (hr_now() < self->ends_at && (started < ENOUGH_GROUPS || started < ENOUGH_BATCHES * batch))
        return true;
    return self->usable + open < batch && started < TRIES_FOR_A_GROUP_WITH_SIGNAL * batch;
}

static bool start_groups(playing *self, hr_error *err) {
    hr_audit_state *audit = self->audit;
    const hr_actor_calls *calls = audit->config.task->actor;
    while (wants_group(self) && calls->has_room(audit->actor)) {
        if (!hr_grow(&audit->played, &audit->played_capacity, audit->played_count + 1,
                     sizeof *audit->played))
            return hr_no_memory(err);
        audit->played[audit->played_count] = (hr_stored_group){0};
        double start = hr_now();
        if (!calls->start(audit->actor, (int64_t)audit->played_count++, err))
            return false;
        self->chores_s += hr_now() - start;
    }
    return true;
}

// As in a run, each batch is followed by new weights, after which prompts are computed again.
static bool count_usable(playing *self, hr_error *err) {
    const hr_audit_state *audit = self->audit;
    int64_t usable = (int64_t)++self->usable, batch = audit->config.batch;
    return usable % batch || audit->config.task->actor->set_weights(audit->actor, &audit->fetched,
                                                                    usable / batch, err);
}

static bool collect_groups(playing *self, hr_error *err) {
    hr_audit_state *audit = self->audit;
    for (;;) {
        hr_stored_group group = {0};
        bool finished = false;
        double start = hr_now();
        bool ok = audit->config.task->actor->collect(audit->actor, &group.header, &group.record,
                                                     &finished, err);
        if (!ok || !finished) {
            hr_buf_free(&group.record);
            return ok;
        }
        self->chores_s += hr_now() - start;
        group.header.named = NULL;
        audit->played[group.header.id] = group;
        self->finished++;
        if (group.header.verdict == HR_VERDICT_USABLE && !count_usable(self, err))
            return false;
    }
}

static bool take_turn(playing *self, hr_error *err) {
    hr_audit_state *audit = self->audit;
    if (!hr_audit_goes_on(audit, err) || !start_groups(self, err))
        return false;
    bool worked;
    double start = hr_now();
    if (!audit->config.task->actor->advance(audit->actor, 0, &worked, err))
        return false;
    if (worked) {
        double seconds = hr_now() - start;
        audit->actor_busy_s += seconds;
        hr_probe_end_step(&audit->probe, seconds);
    }
    size_t finished = self->finished;
    if (!collect_groups(self, err))
        return false;
    if (!worked && self->finished == finished)
        hr_sleep(idle_wait_s);
    return !audit->probe.out_of_memory || hr_no_memory(err);
}

bool hr_audit_play(hr_audit_state *audit, hr_error *err) {
    hr_log("measuring the actor: groups start for up to %g s, and are played to their end",
           audit->options->seconds);
    playing self = {.audit = audit, .ends_at = hr_now() + audit->options->seconds};
    bool ok = true;
    hr_team_enter(audit->actor_team);
    while (ok && (self.finished < audit->played_count || wants_group(&self)))
        ok = take_turn(&self, err);
    hr_team_leave(audit->actor_team);
    audit->model.actor_group_s = self.chores_s / (double)audit->played_count;
    return ok;
}
