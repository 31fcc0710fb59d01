#include "run/act.h"

#include "base/clock.h"
#include "base/log.h"
#include "run/actor.h"
#include "run/folder.h"
#include "run/manifest.h"
#include "run/place.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static const double first_wait_s = 0.01, longest_wait_s = 0.5, nap_s = 0.01;
static const double check_interval_s = 0.2, name_interval_s = 1, progress_interval_s = 10;

// One life of the actor, in one run.
typedef struct {
    hr_run_config *config;
    const hr_act_options *options;
    hr_team *team;
    int64_t given_steps; // by the actor's own config, or 0
    double given_minutes;
    hr_manifest manifest; // as it was when the actor joined
    json_t *terms;
    hr_actor actor;
    bool finished, replaced, learner_is_away;
    double checked_at, named_at, told_at;
    int64_t told_episodes;
} stint;

static bool is_stopped(const stint *self) {
    return atomic_load(self->options->stop);
}

// Of whichever run has the name or the folder now. manifest->json is NULL if there is none.
static bool read_named_run(const hr_run_config *config, hr_manifest *manifest,
                           hr_store_summary *summary, hr_error *err) {
    hr_store_address address = hr_run_address(config);
    hr_store *store = NULL;
    address.id = NULL;
    address.patience_s = 0;
    *manifest = (hr_manifest){0};
    bool ok = hr_store_open_at(&store, &address, HR_STORE_READ_ONLY, err) &&
              (!store ||
               (hr_store_summarize(store, summary, err) && hr_manifest_read(manifest, store, err)));
    hr_store_close(store);
    return ok;
}

static hr_path title_of(const hr_run_config *config) {
    return config->store ? hr_path_format("%s on %s", config->store_name.text,
                                          hr_run_shown_store(config).text)
                         : hr_path_format("%s", config->run);
}

static bool expects_more(const stint *self) {
    const hr_manifest *manifest = &self->manifest;
    return (manifest->steps && self->given_steps > manifest->steps) ||
           (manifest->minutes > 0 && self->given_minutes > manifest->minutes);
}

static void finish(stint *self, int64_t step) {
    self->finished = true;
    hr_log("the run is finished, at step %" PRId64, step);
}

static void nap(const stint *self, double seconds) {
    for (double end = hr_now() + seconds; !is_stopped(self) && hr_now() < end;)
        hr_sleep(nap_s);
}

static hr_path store_in_folder(const hr_run_config *config) {
    hr_run_record record;
    hr_error ignored;
    bool known = !config->store && hr_run_record_load(&record, config->run, &ignored);
    if (known)
        json_decref(record.identity);
    return known ? record.store : (hr_path){""};
}

static void tell_of_waiting(const stint *self) {
    hr_path store = store_in_folder(self->config);
    if (store.text[0])
        hr_log("waiting for a learner without a `store`, but %s was last trained with store=%s; "
               "to join it there, give the actor that too",
               self->config->run, store.text);
    else if (self->manifest.json)
        hr_log(
            "waiting for a learner to carry %s on: it is finished, but this config asks for more",
            title_of(self->config).text);
    else
        hr_log("waiting for a learner to start the run %s", title_of(self->config).text);
}

// The task first, as another's config may not even name the files that its terms need.
static bool check_terms(stint *self, hr_error *err) {
    json_t *task = json_pack("{ss}", "task", self->config->task->name);
    self->config->terms = self->manifest.terms;
    bool ok = hr_manifest_check(&self->manifest, task, err) &&
              (self->terms || hr_manifest_make_terms(&self->terms, self->config, err)) &&
              hr_manifest_check(&self->manifest, self->terms, err);
    json_decref(task);
    return ok;
}

// A store that has never answered is a mistake, and one that has may come back.
static bool await_run(stint *self, bool has_answered, hr_error *err) {
    double answered_at = hr_now(), wait_s = first_wait_s;
    for (bool told = false, failing = false; !is_stopped(self); nap(self, wait_s)) {
        hr_store_summary summary = {0};
        json_decref(self->manifest.json);
        wait_s = fmin(1.2 * wait_s, longest_wait_s);
        if (!read_named_run(self->config, &self->manifest, &summary, err)) {
            if (!has_answered || err->status == HR_BAD_INPUT ||
                hr_now() > answered_at + self->config->fleet.patience_s)
                return false;
            if (!failing)
                hr_log("%s; trying again for up to %g s", err->message,
                       self->config->fleet.patience_s);
            failing = true;
            continue;
        }
        has_answered = true;
        failing = false;
        answered_at = hr_now();
        if (self->manifest.json && !check_terms(self, err))
            return false;
        if (self->manifest.json && summary.state != HR_RUN_FINISHED)
            return true;
        if (self->manifest.json && !expects_more(self)) {
            finish(self, summary.step);
            return true;
        }
        if (!told)
            tell_of_waiting(self);
        told = true;
    }
    return true;
}

static bool check_memory(const stint *self, size_t bytes, size_t available, hr_error *err) {
    hr_log("%.2f GiB of memory planned; %d threads, %s kernels", hr_gibibytes(bytes),
           hr_team_threads(self->team), hr_kernels.name);
    return bytes <= available ||
           hr_fail(err, "the actor needs %.1f GiB of memory, but only %.1f are free; lower %s",
                   hr_gibibytes(bytes), hr_gibibytes(available),
                   self->config->task->window ? "rollout.concurrency"
                                              : "rollout.cache_tokens or rollout.quant");
}

static bool join(stint *self, hr_error *err) {
    hr_run_config *config = self->config;
    hr_actor *actor = &self->actor;
    size_t bytes, available = hr_memory_available();
    hr_manifest_follow(&self->manifest, config);
    snprintf(config->id, sizeof config->id, "%s", self->manifest.id);
    if (!hr_actor_open(actor, config, self->team, &bytes, err) ||
        !check_memory(self, bytes, available, err))
        return false;
    actor->terms = self->terms;
    actor->courier.listener = self->options->listener;
    if (!hr_actor_load(actor, err))
        return false;
    self->told_at = self->named_at = hr_now();
    hr_log("joined the run %s", title_of(config).text);
    return hr_courier_tell(&actor->courier,
                           json_pack("{ss ss}", "event", "joined", "run", config->id), err);
}

// A run whose server has lost it comes back under another id too.
static void check_name(stint *self) {
    hr_manifest manifest;
    hr_store_summary summary;
    hr_error ignored; // the actor's own calls meet the same fault
    self->named_at = hr_now();
    self->replaced = read_named_run(self->config, &manifest, &summary, &ignored) &&
                     (!manifest.json || strcmp(manifest.id, self->config->id) != 0);
    json_decref(manifest.json);
    if (self->replaced)
        hr_log("the run %s was started anew or removed, so the actor leaves the old one",
               title_of(self->config).text);
}

static void tell_of_progress(stint *self) {
    const hr_actor *actor = &self->actor;
    const hr_task *task = self->config->task;
    int64_t episodes = actor->courier.episodes;
    double seconds = hr_now() - self->told_at;
    if (seconds < progress_interval_s)
        return;
    if (episodes > self->told_episodes)
        hr_log("%" PRId64 " %s delivered, %.1f a second; weights of step %" PRId64, episodes,
               task->window ? task->window->group_name : "episodes",
               (double)(episodes - self->told_episodes) / seconds, actor->version.step);
    self->told_at = hr_now();
    self->told_episodes = episodes;
}

// Only a run without a live learner can be started anew, and its actors are soon idle.
static void check_run(stint *self) {
    const hr_actor *actor = &self->actor;
    hr_store_summary summary;
    hr_error ignored; // likewise
    tell_of_progress(self);
    if (actor->courier.cut_off || !hr_store_summarize(actor->courier.store, &summary, &ignored))
        return;
    bool is_away = summary.state != HR_RUN_RUNNING;
    if (hr_now() > fmax(self->named_at, actor->worked_at) + name_interval_s ||
        summary.state == HR_RUN_FINISHED)
        check_name(self);
    if (summary.state == HR_RUN_FINISHED && !self->replaced)
        finish(self, summary.step);
    else if (is_away && !self->learner_is_away && !self->replaced)
        hr_log("waiting for a learner: the last one %s at step %" PRId64,
               hr_run_state_name(summary.state), summary.step);
    self->learner_is_away = is_away;
}

static bool play(stint *self, hr_error *err) {
    bool ok = true;
    while (ok && !is_stopped(self) && !self->finished && !self->replaced) {
        ok = hr_actor_take_turn(&self->actor, err);
        if (ok && hr_now() > self->checked_at + check_interval_s) {
            check_run(self);
            self->checked_at = hr_now();
        }
    }
    if (!ok && !hr_store_is_cut_off(self->actor.courier.store))
        check_name(self);
    hr_actor_leave(&self->actor);
    hr_log("left the run, having delivered %" PRId64 " groups", self->actor.courier.groups);
    return ok || self->replaced;
}

bool hr_act(hr_run_config *config, const hr_act_options *options, hr_error *err) {
    hr_pool *pool = NULL;
    stint *self = malloc(sizeof *self);
    int threads = config->actor_threads ? (int)config->actor_threads : options->threads;
    int64_t steps = hr_settings_given(config->settings, "learn.steps") ? config->steps : 0;
    double minutes = hr_settings_given(config->settings, "learn.minutes") ? config->minutes : 0;
    config->stop = options->stop;
    bool ok = (self || hr_no_memory(err)) && hr_run_check_store(config, err) &&
              hr_pool_open(&pool, threads, -1, err);
    for (bool again = ok, has_answered = false; again; has_answered = true) {
        *self = (stint){.config = config,
                        .options = options,
                        .team = hr_pool_team(pool, 0),
                        .given_steps = steps,
                        .given_minutes = minutes};
        ok = await_run(self, has_answered, err) &&
             (self->finished || is_stopped(self) || (join(self, err) && play(self, err)));
        again = ok && self->replaced;
        hr_actor_close(&self->actor);
        config->terms = NULL;
        json_decref(self->terms);
        json_decref(self->manifest.json);
    }
    hr_pool_close(pool);
    free(self);
    return ok;
}
