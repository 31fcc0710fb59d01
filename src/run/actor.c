#include "run/actor.h"

#include "base/clock.h"
#include "base/log.h"
#include "run/window.h"

#include <inttypes.h>
#include <stdlib.h>

static const double claim_ttl_s = 120, renew_interval_s = 20, idle_wait_s = 0.004;

bool hr_actor_open(hr_actor *actor, const hr_run_config *config, hr_team *team, size_t *bytes,
                   hr_error *err) {
    *actor = (hr_actor){.config = config,
                        .team = team,
                        .pace = hr_pace_start(config->batch, config->max_staleness,
                                              !hr_task_has_rewards(config->task))};
    // A window holds its actors back by pausing them, so its claims only give out ids.
    if (config->task->window)
        actor->pace.lead = actor->pace.ceiling = INT64_MAX;
    return config->task->actor->open(&actor->task, config, team, bytes, err);
}

bool hr_actor_load(hr_actor *actor, hr_error *err) {
    return hr_store_open(&actor->store, actor->config->run, HR_STORE_READ_WRITE, err) &&
           actor->config->task->actor->load(actor->task, err);
}

void hr_actor_close(hr_actor *actor) {
    if (actor->task)
        actor->config->task->actor->close(actor->task);
    hr_store_close(actor->store);
    hr_buf_free(&actor->weights);
    hr_buf_free(&actor->record);
    free(actor->playing);
}

static bool follow_weights(hr_actor *actor, hr_error *err) {
    bool fetched;
    return hr_store_fetch_weights(actor->store, &actor->version, &actor->weights, &fetched, err) &&
           (!fetched || actor->config->task->actor->set_weights(actor->task, &actor->weights,
                                                                actor->version.step, err));
}

static size_t place_of(const hr_actor *actor, int64_t id) {
    size_t place = 0;
    while (place < actor->playing_count && actor->playing[place] != id)
        place++;
    return place;
}

// *refusal stays as it is if the task ran out of room first.
static bool start_groups(hr_actor *actor, hr_claim_answer *refusal, hr_error *err) {
    const hr_run_config *config = actor->config;
    // What is played with the last weights would never train.
    if (config->steps && actor->version.step >= config->steps)
        return true;
    hr_claim_request request = {actor->version, config->batch, actor->pace.ceiling,
                                actor->pace.lead, claim_ttl_s};
    while (config->task->actor->has_room(actor->task)) {
        hr_claim claim;
        if (!hr_store_claim(actor->store, &request, &claim, err))
            return false;
        if (claim.answer != HR_CLAIM_GRANTED) {
            *refusal = claim.answer;
            return true;
        }
        if (place_of(actor, claim.id) < actor->playing_count)
            continue; // its claim had expired, as after a laptop's sleep
        if (!hr_grow(&actor->playing, &actor->playing_capacity, actor->playing_count + 1,
                     sizeof *actor->playing))
            return hr_no_memory(err);
        actor->playing[actor->playing_count++] = claim.id;
        if (!config->task->actor->start(actor->task, claim.id, err))
            return false;
    }
    return true;
}

static bool deliver_groups(hr_actor *actor, hr_error *err) {
    for (;;) {
        hr_group_header header;
        bool finished;
        hr_buf_truncate(&actor->record, 0);
        if (!actor->config->task->actor->collect(actor->task, &header, &actor->record, &finished,
                                                 err))
            return false;
        if (!finished)
            return true;
        if (actor->config->task->window)
            header.oldest_version = HR_NO_VERSION;
        if (!hr_store_deliver(actor->store, &header, actor->record.data, actor->record.size, err))
            return false;
        size_t place = place_of(actor, header.id);
        actor->playing[place] = actor->playing[--actor->playing_count];
    }
}

static bool renew_claims(hr_actor *actor, hr_error *err) {
    if (hr_now() < actor->renewed_at + renew_interval_s)
        return true;
    actor->renewed_at = hr_now();
    return hr_store_renew(actor->store, actor->playing, actor->playing_count, claim_ttl_s, err);
}

static void warn_of_staleness(hr_actor *actor, const hr_store_summary *summary,
                              hr_claim_answer refusal) {
    const hr_run_config *config = actor->config;
    bool starved = refusal == HR_CLAIM_CEILING && !actor->busy && summary->taken == 0 &&
                   summary->ready < config->batch && summary->busy_s < 0.8 * summary->wall_s;
    bool wasteful =
        summary->delivered.groups > 50 && summary->ledger.stale > summary->ledger.produced / 10;
    if (!(starved || wasteful) || summary->wall_s < 10 || actor->warned_of_staleness)
        return;
    hr_log("episodes are too slow for learn.max_staleness (%" PRId64
           "), so %s; `headrace audit` tells how far to raise it",
           config->max_staleness, starved ? "the learner is waiting" : "over a tenth go stale");
    actor->warned_of_staleness = true;
}

// Until the actor has worked the environment is starting, which says nothing of its latency.
static bool keep_pace(hr_actor *actor, bool started, hr_claim_answer refusal, hr_error *err) {
    double now = hr_now();
    if (actor->config->max_staleness == 0 || !actor->has_worked ||
        (!started && now < actor->pace.last_time + idle_wait_s))
        return true;
    hr_store_summary summary;
    if (!hr_store_summarize(actor->store, &summary, err))
        return false;
    hr_pace_observe(&actor->pace, now, &summary);
    warn_of_staleness(actor, &summary, refusal);
    return true;
}

// The actor keeps its core between steps, and lends it to the learner only when it has no work.
static void set_busy(hr_actor *actor, bool busy) {
    if (busy != actor->busy)
        (busy ? hr_team_enter : hr_team_leave)(actor->team);
    actor->busy = busy;
}

// To start fewer groups would leave the rest to use the core with smaller batches. A pause gives it
// to the learner.
static bool pause_for_learner(hr_actor *actor, bool *paused, hr_error *err) {
    hr_store_backlog backlog;
    *paused = false;
    if (!actor->config->task->window)
        return true;
    if (!hr_store_read_backlog(actor->store, &backlog, err))
        return false;
    *paused = hr_window_is_behind(actor->config, backlog);
    if (*paused) {
        set_busy(actor, false);
        hr_sleep(idle_wait_s);
    }
    return true;
}

static bool take_turn(hr_actor *actor, hr_error *err) {
    hr_claim_answer refusal = HR_CLAIM_GRANTED;
    size_t playing = actor->playing_count;
    bool paused;
    if (!renew_claims(actor, err) || !pause_for_learner(actor, &paused, err))
        return false;
    if (paused)
        return true;
    if (!follow_weights(actor, err) || !start_groups(actor, &refusal, err))
        return false;
    bool started = actor->playing_count > playing, worked;
    double wait = actor->busy || started ? 0 : idle_wait_s;
    if (!keep_pace(actor, started, refusal, err) ||
        !actor->config->task->actor->advance(actor->task, wait, &worked, err))
        return false;
    set_busy(actor, worked);
    actor->has_worked |= worked;
    return deliver_groups(actor, err);
}

bool hr_actor_run(hr_actor *actor, const atomic_bool *stop, hr_error *err) {
    bool ok = true;
    actor->renewed_at = hr_now();
    while (ok && !atomic_load(stop))
        ok = take_turn(actor, err);
    set_busy(actor, false);
    if (actor->config->task->actor->abandon)
        actor->config->task->actor->abandon(actor->task);
    return ok;
}
