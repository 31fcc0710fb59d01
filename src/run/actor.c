#include "run/actor.h"

#include "base/clock.h"
#include "base/log.h"
#include "run/manifest.h"
#include "run/window.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <xxhash.h>

static const double idle_wait_s = 0.004;
// The share of its time that a working actor spends on asking a server for news, and by which an
// idle one may lengthen its wait.
static const double asking_share = 0.05;
static const double longest_busy_gap_s = 0.5, longest_idle_gap_s = 0.05;
static const double longest_synchronous_gap_s = 0.008, least_refetch_s = 0.1;

static void start_pace(hr_actor *actor) {
    const hr_run_config *config = &actor->followed;
    actor->pace =
        hr_pace_start(config->batch, config->max_staleness, !hr_task_has_rewards(config->task));
    // A window holds its actors back by pausing them, so its claims only give out ids.
    if (config->task->window)
        actor->pace.lead = actor->pace.ceiling = INT64_MAX;
}

bool hr_actor_open(hr_actor *actor, const hr_run_config *config, hr_team *team, size_t *bytes,
                   hr_error *err) {
    *actor = (hr_actor){.config = config, .team = team};
    return config->task->actor->open(&actor->task, config, team, bytes, err);
}

bool hr_actor_load(hr_actor *actor, hr_error *err) {
    const hr_run_config *config = actor->config;
    actor->followed = *config;
    start_pace(actor);
    return config->task->actor->load(actor->task, err) &&
           hr_presence_start(&actor->presence, config, HR_ROLE_ACTOR, 1, err) &&
           hr_courier_open(&actor->courier, config, hr_presence_id(actor->presence), err);
}

void hr_actor_close(hr_actor *actor) {
    hr_courier_close(&actor->courier);
    hr_presence_close(actor->presence);
    if (actor->task)
        actor->config->task->actor->close(actor->task);
    hr_buf_free(&actor->weights);
    hr_buf_free(&actor->record);
    free(actor->playing);
}

// A learner writes the manifest before its first weights.
static bool enter_epoch(hr_actor *actor, hr_error *err) {
    const hr_actor_calls *calls = actor->config->task->actor;
    hr_manifest manifest;
    bool ok = hr_manifest_read(&manifest, actor->courier.store, err) &&
              (manifest.json || hr_fail(err, "%s has weights but no manifest; restart the learner",
                                        hr_store_title(actor->courier.store))) &&
              (!actor->terms || hr_manifest_check(&manifest, actor->terms, err)) &&
              (!calls->follow || calls->follow(actor->task, manifest.brief, err));
    if (ok) {
        hr_manifest_follow(&manifest, &actor->followed);
        start_pace(actor);
    }
    json_decref(manifest.json);
    return ok;
}

static bool adopt_weights(hr_actor *actor, hr_weights_version version, hr_error *err) {
    const hr_buf *weights = &actor->weights;
    if ((version.epoch != actor->version.epoch && !enter_epoch(actor, err)) ||
        !actor->config->task->actor->set_weights(actor->task, weights, version.step, err))
        return false;
    actor->version = version;
    hr_presence_note(actor->presence, HR_ROLE_ACTOR, version, actor->courier.episodes);
    return !actor->courier.listener ||
           hr_courier_tell(
               &actor->courier,
               json_pack("{ss sI sI sI so}", "event", "weights", "epoch", (json_int_t)version.epoch,
                         "step", (json_int_t)version.step, "bytes", (json_int_t)weights->size,
                         "checksum",
                         json_sprintf("%016" PRIx64,
                                      (uint64_t)XXH3_64bits(hr_buf_text(weights), weights->size))),
               err);
}

// The learner publishes anew. Weights that stay unreadable are no passing damage.
static bool bear_with_weights(hr_actor *actor, double began_at, hr_error *err) {
    double now = hr_now(), patience_s = actor->config->fleet.patience_s;
    actor->fetch_at = now + fmax(least_refetch_s, (now - began_at) / asking_share);
    if (actor->lacks_weights)
        return now < actor->lacked_at + patience_s ||
               hr_fail_in(err, "the actor gives up on the weights after %g s (fleet.patience)",
                          patience_s);
    actor->lacks_weights = true;
    actor->lacked_at = now;
    hr_log("the actor keeps the weights that it has until others are published: %s", err->message);
    return hr_courier_tell(&actor->courier, json_pack("{ss}", "event", "weights_refused"), err);
}

static bool follow_weights(hr_actor *actor, hr_error *err) {
    hr_store *store = actor->courier.store;
    hr_weights_version version = actor->version;
    hr_store_backlog backlog;
    double began_at = hr_now();
    bool fetched;
    if (began_at < actor->fetch_at)
        return true;
    if (hr_store_fetch_weights(store, &version, &actor->weights, &fetched, err)) {
        actor->lacks_weights = false;
        return !fetched || adopt_weights(actor, version, err);
    }
    // A second call tells a fault of the weights from one of the whole store.
    return !hr_store_is_cut_off(store) && err->status != HR_BAD_INPUT &&
           hr_store_read_backlog(store, &backlog, err) && bear_with_weights(actor, began_at, err);
}

static size_t place_of(const hr_actor *actor, int64_t id) {
    size_t place = 0;
    while (place < actor->playing_count && actor->playing[place] != id)
        place++;
    return place;
}

static bool hold_claims(hr_actor *actor, hr_error *err) {
    return hr_presence_hold(actor->presence, actor->playing, actor->playing_count, err);
}

// What is played with the last weights would never train.
static bool can_start(const hr_actor *actor) {
    const hr_run_config *config = &actor->followed;
    return !actor->paused && actor->version.epoch > 0 &&
           !(config->steps && actor->version.step >= config->steps) &&
           config->task->actor->has_room(actor->task);
}

static bool start_groups(hr_actor *actor, hr_error *err) {
    const hr_run_config *config = &actor->followed;
    hr_claim_request request = {.weights = actor->version,
                                .batch = config->batch,
                                .max_staleness = actor->pace.ceiling,
                                .lead = actor->pace.lead,
                                .ttl_s = hr_presence_claim_seconds(config),
                                .worker = hr_presence_id(actor->presence)};
    actor->answer = HR_CLAIM_GRANTED;
    while (can_start(actor)) {
        hr_claim claim;
        if (!hr_store_claim(actor->courier.store, &request, &claim, err))
            return false;
        actor->answer = claim.answer;
        if (claim.answer != HR_CLAIM_GRANTED)
            return true;
        if (place_of(actor, claim.id) < actor->playing_count)
            continue; // its claim had lapsed, as at a new epoch or after a laptop's sleep
        if (!hr_grow(&actor->playing, &actor->playing_capacity, actor->playing_count + 1,
                     sizeof *actor->playing))
            return hr_no_memory(err);
        actor->playing[actor->playing_count++] = claim.id;
        if (!hold_claims(actor, err) || !config->task->actor->start(actor->task, claim.id, err))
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
        if (!hr_courier_send(&actor->courier, &header, &actor->record, err))
            return false;
        size_t place = place_of(actor, header.id);
        actor->playing[place] = actor->playing[--actor->playing_count];
        hr_presence_note(actor->presence, HR_ROLE_ACTOR, actor->version, actor->courier.episodes);
        if (!hold_claims(actor, err))
            return false;
    }
}

static void warn_of_staleness(hr_actor *actor, const hr_store_summary *summary) {
    const hr_run_config *config = &actor->followed;
    bool starved = actor->answer == HR_CLAIM_CEILING && !actor->busy && summary->taken == 0 &&
                   summary->ready < config->batch && summary->busy_s < 0.8 * summary->wall_s;
    bool wasteful =
        summary->delivered.groups > 50 && summary->ledger.stale > summary->ledger.produced / 10;
    if (!(starved || wasteful) || summary->wall_s < 10 || actor->warned_of_staleness ||
        actor->lacks_weights)
        return;
    hr_log("episodes are too slow for learn.max_staleness (%" PRId64
           "), so %s; `headrace audit` tells how far to raise it",
           config->max_staleness, starved ? "the learner is waiting" : "over a tenth go stale");
    actor->warned_of_staleness = true;
}

// Until the actor has worked the environment is starting, which says nothing of its latency. But
// one that joins late gets no place until it has learnt how far ahead the others run.
static bool keep_pace(hr_actor *actor, bool started, hr_error *err) {
    double now = hr_now();
    bool shut_out = actor->playing_count == 0 &&
                    (actor->answer == HR_CLAIM_LEAD || actor->answer == HR_CLAIM_CEILING);
    if (actor->followed.max_staleness == 0 || !(actor->has_worked || shut_out) ||
        (!started && now < actor->pace.last_time + idle_wait_s))
        return true;
    hr_store_summary summary;
    if (!hr_store_summarize(actor->courier.store, &summary, err))
        return false;
    hr_pace_observe(&actor->pace, now, &summary);
    warn_of_staleness(actor, &summary);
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
static bool heed_backlog(hr_actor *actor, hr_error *err) {
    hr_store_backlog backlog;
    if (!actor->config->task->window)
        return true;
    if (!hr_store_read_backlog(actor->courier.store, &backlog, err))
        return false;
    actor->paused = hr_window_is_behind(&actor->followed, backlog);
    return true;
}

// SQLite answers in microseconds. A server is asked seldom enough not to slow the decoding, and
// less and less often by an idle actor, of which there may be many.
static void plan_next_look(hr_actor *actor, double began_at) {
    double now = hr_now();
    double longest_idle_s = actor->followed.max_staleness || actor->config->task->window
                                ? longest_idle_gap_s
                                : longest_synchronous_gap_s;
    double gap_s = actor->busy ? fmin((now - began_at) / asking_share, longest_busy_gap_s)
                               : fmin((now - actor->worked_at) * asking_share, longest_idle_s);
    actor->look_at = actor->config->store ? now + gap_s : 0;
}

static bool look(hr_actor *actor, double began_at, hr_error *err) {
    size_t playing = actor->playing_count;
    bool ok = hr_courier_begin_round(&actor->courier, err) && heed_backlog(actor, err) &&
              (actor->paused || follow_weights(actor, err)) && start_groups(actor, err) &&
              keep_pace(actor, actor->playing_count > playing, err);
    plan_next_look(actor, began_at);
    return ok;
}

// Between two looks it only fills the room that has come free, unless its last claim was refused.
static bool consult_store(hr_actor *actor, hr_error *err) {
    hr_courier *courier = &actor->courier;
    double now = hr_now();
    bool ok = true;
    if (courier->cut_off && now < courier->retry_at)
        return true;
    if (courier->cut_off) {
        start_pace(actor); // the time without a store is no latency of the environment
        actor->fetch_at = 0;
        actor->lacked_at = now;
    }
    if (courier->cut_off || now >= actor->look_at)
        ok = look(actor, now, err);
    else if (actor->answer == HR_CLAIM_GRANTED)
        ok = start_groups(actor, err);
    return hr_courier_end_round(courier, ok, now, err);
}

// A turn is known to have been work only afterwards.
static void note_load(hr_actor *actor) {
    const hr_actor_calls *calls = actor->config->task->actor;
    double now = hr_now();
    hr_load load = {.busy = actor->busy,
                    .held = actor->answer == HR_CLAIM_CEILING,
                    .full = !calls->has_room(actor->task)};
    if (calls->count)
        calls->count(actor->task, &load);
    if (actor->noted_at > 0)
        hr_presence_spend(actor->presence, load, now - actor->noted_at);
    actor->noted_at = now;
}

bool hr_actor_take_turn(hr_actor *actor, hr_error *err) {
    note_load(actor);
    size_t playing = actor->playing_count;
    bool worked = false;
    if (!consult_store(actor, err))
        return false;
    if (actor->paused && !actor->courier.cut_off) {
        set_busy(actor, false);
        hr_sleep(idle_wait_s);
        return true;
    }
    double wait = actor->busy || actor->playing_count > playing ? 0 : idle_wait_s;
    if (!actor->config->task->actor->advance(actor->task, wait, &worked, err))
        return false;
    if (worked)
        actor->worked_at = hr_now();
    else if (actor->busy) // with no work, asking costs it nothing
        actor->look_at = fmin(actor->look_at, actor->worked_at + idle_wait_s);
    set_busy(actor, worked);
    actor->has_worked |= worked;
    return deliver_groups(actor, err);
}

// Beside its learner it need not release the claims, as the epoch ends too.
void hr_actor_leave(hr_actor *actor) {
    hr_error ignored; // then the claims lapse
    bool releases = !actor->config->worker && !actor->courier.cut_off;
    set_busy(actor, false);
    hr_presence_hold(actor->presence, NULL, 0, &ignored);
    for (size_t i = 0; releases && i < actor->playing_count; i++)
        releases = hr_store_release(actor->courier.store, actor->playing[i], &ignored);
    if (actor->config->task->actor->abandon)
        actor->config->task->actor->abandon(actor->task);
}

bool hr_actor_run(hr_actor *actor, const atomic_bool *stop, hr_error *err) {
    bool ok = true;
    while (ok && !atomic_load(stop))
        ok = hr_actor_take_turn(actor, err);
    hr_actor_leave(actor);
    return ok;
}
