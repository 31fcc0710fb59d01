// The environment's part of an audit. While the actor plays, a reply is seen only between two of
// its steps, and too few arrive to show a tail. Replayed without the model, they are timed exactly
// and by the thousand. Every episode is followed to its end, however long after the window that is.
#include "run/audit_state.h"

#include "base/clock.h"
#include "base/log.h"

#include <math.h>
#include <stdlib.h>

// The first wave is small, because a queue would take minutes over the second.
enum { FIRST_WAVE = 64, SECOND_WAVE = 512, MOST_EPISODES = 4096, TURNS_TESTED = 8 };

// A queue's last replies are spread out by the slowest requests, which says nothing of its rate.
static const double wave_share = 0.95;
// A program answers faster than this only if it does nothing, and then its queue is of no interest.
static const double least_request_s = 0.0005;

typedef struct {
    const hr_probed_episode *script;
    hr_flow_episode *sample;              // its count is of the replies so far
    double sent_at, ahead, ahead_in_turn; // open requests when it was sent
    bool in_burst;
} live_episode;

typedef struct {
    hr_audit_state *audit;
    hr_actor_costs costs;
    size_t group_size;
    live_episode *episodes;
    size_t count, capacity, open;

    // Of the episodes with which the latest wave began.
    hr_latency_sums turns[TURNS_TESTED], all;
    size_t open_in_turn[TURNS_TESTED];
    hr_samples reply_times;
    double began;
    bool queue_in_resets;
    double unqueued_s;
} replay;

static hr_flow_group *add_group(hr_audit_state *audit, size_t episodes) {
    if (!hr_grow(&audit->groups, &audit->group_capacity, audit->group_count + 1,
                 sizeof *audit->groups))
        return NULL;
    hr_flow_group *group = &audit->groups[audit->group_count];
    const hr_stored_group *played = &audit->played[audit->group_count % audit->played_count];
    *group = (hr_flow_group){calloc(episodes, sizeof *group->episodes), episodes,
                             played->header.verdict == audit->taught,
                             played->header.oldest_version == INT32_MAX};
    audit->group_count += group->episodes != NULL;
    return group->episodes ? group : NULL;
}

static int64_t env_id(const replay *self, const live_episode *episode) {
    return (int64_t)self->audit->probe.count + (episode - self->episodes);
}

// Requests are compared with those of the same turn, which ask for the same kind of work.
static bool is_tested(const live_episode *episode) {
    return episode->in_burst && episode->sample->count < TURNS_TESTED;
}

static void note_request(replay *self, live_episode *episode) {
    episode->sent_at = hr_now();
    episode->ahead = (double)self->open - 1;
    if (is_tested(episode))
        episode->ahead_in_turn = (double)self->open_in_turn[episode->sample->count]++;
}

static bool start_episode(replay *self, size_t group, size_t place, bool in_burst, hr_error *err) {
    const hr_audit_state *audit = self->audit;
    const hr_probed_episode *script =
        &audit->probe.episodes[group % audit->played_count * self->group_size + place];
    hr_flow_episode *sample = &audit->groups[group].episodes[place];
    sample->turns = calloc(script->count + 1, sizeof *sample->turns);
    if (!sample->turns ||
        !hr_grow(&self->episodes, &self->capacity, self->count + 1, sizeof *self->episodes))
        return hr_no_memory(err);
    live_episode *episode = &self->episodes[self->count++];
    *episode = (live_episode){.script = script, .sample = sample, .in_burst = in_burst};
    self->open++;
    note_request(self, episode);
    hr_env_start start = {.id = env_id(self, episode),
                          .group = (int64_t)(audit->probe.count + group),
                          .group_size = (int)self->group_size,
                          .seed = script->seed,
                          .split = HR_SPLIT_TRAIN,
                          .task = script->task,
                          .entry = script->entry};
    return hr_env_reset(audit->probe.env, &start, err);
}

// The groups are interleaved, so that a slow task is not mistaken for a place in a queue.
static bool start_groups(replay *self, size_t count, bool in_burst, hr_error *err) {
    size_t first = self->audit->group_count;
    for (size_t i = 0; i < count; i++)
        if (!add_group(self->audit, self->group_size))
            return hr_no_memory(err);
    for (size_t i = 0; i < count * self->group_size; i++)
        if (!start_episode(self, first + i % count, i / count, in_burst, err))
            return false;
    return true;
}

static bool note_reply(replay *self, live_episode *episode, bool done, hr_error *err) {
    double now = hr_now(), wait_s = now - episode->sent_at;
    size_t turn = episode->sample->count;
    episode->sample->turns[turn].wait_s = wait_s;
    if (episode->in_burst)
        hr_latency_sums_add(&self->all, episode->ahead, wait_s);
    if (is_tested(episode)) {
        hr_latency_sums_add(&self->turns[turn], episode->ahead_in_turn, wait_s);
        self->open_in_turn[turn]--;
    }
    episode->sample->count++;
    hr_latency_kind kind = turn == 0 ? HR_LATENCY_RESET
                           : done    ? HR_LATENCY_LAST_REPLY
                                     : HR_LATENCY_REPLY;
    return hr_samples_add(&self->audit->latencies[kind], wait_s, err) &&
           hr_samples_add(&self->reply_times, now, err);
}

static void copy_cost(const replay *self, const hr_probed_turn *played, hr_flow_turn *turn) {
    const double *work_before = self->costs.work_before;
    turn->steps = (double)(played->end_step - played->first_step);
    turn->work_s = work_before[played->end_step] - work_before[played->first_step];
}

static bool take_reply(replay *self, hr_error *err) {
    hr_env *env = self->audit->probe.env;
    hr_env_reply reply;
    if (!hr_audit_goes_on(self->audit, err) || !hr_env_poll(env, 0.05, &reply, err))
        return false;
    if (reply.outcome == HR_ENV_NOTHING)
        return true;
    live_episode *episode = &self->episodes[(size_t)reply.id - self->audit->probe.count];
    size_t turn = episode->sample->count;
    if (!note_reply(self, episode, reply.done, err))
        return false;
    self->audit->failures += reply.outcome == HR_ENV_FAILED;
    if (reply.outcome == HR_ENV_FAILED || reply.done || turn == episode->script->count) {
        hr_env_close_episode(env, reply.id);
        self->open--;
        return true;
    }
    const hr_probed_turn *next = &episode->script->turns[turn];
    copy_cost(self, next, &episode->sample->turns[turn]);
    note_request(self, episode);
    hr_env_turn step = {
        .message = next->message, .finish_reason = next->finish_reason, .last = next->last};
    return hr_env_step(env, reply.id, &step, err);
}

static bool drain_to(replay *self, size_t open, hr_error *err) {
    while (self->open > open)
        if (!take_reply(self, err))
            return false;
    return true;
}

static void look_for_queue(replay *self) {
    hr_audit_state *audit = self->audit;
    size_t replies = (size_t)ceil(wave_share * (double)self->reply_times.count);
    double request_s = (self->reply_times.values[replies - 1] - self->began) / (double)replies;
    audit->model.request_s = 0;
    for (int turn = 0; turn < TURNS_TESTED && request_s >= least_request_s; turn++) {
        if (hr_fit_queue(&self->turns[turn], &self->all, &self->unqueued_s)) {
            self->queue_in_resets = turn == 0;
            audit->model.request_s = request_s;
        }
    }
}

static size_t groups_in(const replay *self, size_t episodes) {
    size_t most = (size_t)self->audit->probe.room.most_playing;
    size_t groups = (episodes < most ? episodes : most) / self->group_size;
    return groups ? groups : 1;
}

// Returns with a few of the slowest episodes still open, unless it finds a queue.
static bool send_wave(replay *self, size_t groups, hr_error *err) {
    size_t size = self->audit->most_at_once = groups * self->group_size;
    if (!drain_to(self, (size_t)self->audit->probe.room.most_playing - size, err))
        return false;
    for (size_t i = 0; i < self->count; i++)
        self->episodes[i].in_burst = false;
    memset(self->turns, 0, sizeof self->turns);
    memset(self->open_in_turn, 0, sizeof self->open_in_turn);
    self->all = (hr_latency_sums){0};
    self->reply_times.count = 0;
    self->began = hr_now();
    if (!start_groups(self, groups, true, err) || !drain_to(self, size / 8, err))
        return false;
    look_for_queue(self);
    if (self->audit->model.request_s == 0)
        return true;
    if (!drain_to(self, 0, err))
        return false;
    look_for_queue(self);
    return true;
}

static bool replay_groups(replay *self, hr_error *err) {
    hr_audit_state *audit = self->audit;
    double ends_at = hr_now() + audit->options->seconds;
    size_t groups = groups_in(self, SECOND_WAVE);
    if (!send_wave(self, groups_in(self, FIRST_WAVE), err) ||
        (audit->model.request_s == 0 && groups > groups_in(self, FIRST_WAVE) &&
         !send_wave(self, groups, err)))
        return false;
    // Each group is replayed equally often, which keeps the share that has signal.
    while (audit->model.request_s == 0 && (audit->group_count % audit->played_count ||
                                           (hr_now() < ends_at && self->count < MOST_EPISODES)))
        if (!drain_to(self, (groups - 1) * self->group_size, err) ||
            !start_groups(self, 1, false, err))
            return false;
    audit->replayed_count = audit->group_count;
    return drain_to(self, 0, err);
}

static bool sum_latencies(hr_audit_state *audit, const hr_flow_group *group, hr_error *err) {
    double slowest = 0;
    for (size_t i = 0; i < group->count; i++) {
        double sum = 0;
        for (size_t turn = 0; turn < group->episodes[i].count; turn++)
            sum += group->episodes[i].turns[turn].wait_s;
        slowest = fmax(slowest, sum);
        if (!hr_samples_add(&audit->latencies[HR_LATENCY_EPISODE], sum, err))
            return false;
    }
    return hr_samples_add(&audit->latencies[HR_LATENCY_GROUP], slowest, err);
}

// The simulation has the queue itself, so its groups must not bring their waits in it along.
static bool add_unqueued_group(replay *self, hr_error *err) {
    hr_audit_state *audit = self->audit;
    const hr_probed_episode *script =
        &audit->probe.episodes[audit->group_count % audit->played_count * self->group_size];
    hr_flow_group *group = add_group(audit, self->group_size);
    for (size_t i = 0; group && i < group->count; i++, script++) {
        hr_flow_turn *turns = calloc(script->count + 1, sizeof *turns);
        if (!turns)
            return hr_no_memory(err);
        group->episodes[i] = (hr_flow_episode){turns, script->count + 1};
        for (size_t turn = 0; turn <= script->count; turn++)
            turns[turn].wait_s = (turn == 0) == self->queue_in_resets ? self->unqueued_s : 0;
        for (size_t turn = 0; turn < script->count; turn++)
            copy_cost(self, &script->turns[turn], &turns[turn]);
    }
    return group || hr_no_memory(err);
}

// Without an environment, a group is one turn that waits for nothing.
static bool add_plain_group(hr_audit_state *audit, hr_error *err) {
    hr_flow_group *group = add_group(audit, 1);
    hr_flow_turn *turn = group ? malloc(sizeof *turn) : NULL;
    if (!turn)
        return hr_no_memory(err);
    *turn = (hr_flow_turn){.steps = 1, .work_s = audit->actor_busy_s / (double)audit->played_count};
    *group->episodes = (hr_flow_episode){turn, 1};
    return true;
}

bool hr_audit_replay(hr_audit_state *audit, hr_error *err) {
    replay self = {.audit = audit, .group_size = audit->probe.count / audit->played_count};
    bool ok = true, has_env = audit->probe.env;
    if (has_env) {
        hr_log("measuring the environment, up to its slowest reply");
        ok = (hr_fit_actor_costs(&audit->probe, &self.costs) || hr_no_memory(err)) &&
             replay_groups(&self, err);
    }
    for (size_t i = 0; ok && i < audit->replayed_count; i++)
        ok = sum_latencies(audit, &audit->groups[i], err);
    size_t first = audit->model.request_s > 0 ? audit->replayed_count : 0;
    while (ok && audit->group_count < first + audit->played_count)
        ok = has_env ? add_unqueued_group(&self, err) : add_plain_group(audit, err);
    audit->model.groups = audit->groups + first;
    audit->model.group_count = audit->group_count - first;
    audit->model.actor_step_s = self.costs.step_s;
    audit->model.most_generating = has_env ? audit->probe.room.most_generating : 1;
    free(self.costs.work_before);
    free(self.episodes);
    free(self.reply_times.values);
    return ok;
}
