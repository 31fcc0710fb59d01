#include "run/tenure.h"

#include "base/clock.h"
#include "base/log.h"
#include "run/berth.h"
#include "run/formats.h"
#include "run/manifest.h"
#include "run/ranks.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static const double stop_check_interval_s = 0.1;

static bool load_record(const char *folder, hr_run_record *record, hr_error *err) {
    bool ok = hr_run_record_load(record, folder, err);
    json_decref(record->identity);
    record->identity = NULL;
    return ok;
}

static bool lock_folder(hr_tenure *tenure, bool fresh, hr_error *err) {
    const hr_run_config *config = tenure->config;
    if (!hr_run_lock_take(&tenure->lock, config->run, fresh || !tenure->options->learner_only,
                          config->fleet.patience_s, err))
        return false;
    if (!fresh)
        hr_run_lock_share(&tenure->lock);
    return true;
}

bool hr_tenure_open(hr_tenure *tenure, hr_run_config *config, const hr_train_options *options,
                    hr_error *err) {
    *tenure = (hr_tenure){.config = config, .options = options};
    tenure->lease = (hr_lease){.config = config, .fence = &tenure->fence, .stop = options->stop};
    tenure->record.started = hr_wall_time();
    if (!hr_run_lock_make(&tenure->lock, err) || !hr_run_check_vacant(config->run, err) ||
        (hr_run_exists(config->run) && !lock_folder(tenure, options->fresh, err)))
        return false;
    config->worker = tenure->lock.worker;
    bool resumes = !options->fresh && hr_run_exists(config->run);
    if (resumes &&
        !(load_record(config->run, &tenure->record, err) && hr_run_check_formats(config->run, err)))
        return false;
    // Templates may show the date, which must not change within a run.
    config->started = tenure->record.started;
    return hr_berth_check(config, options->fresh, err);
}

static bool claim_folder(hr_tenure *tenure, json_t *identity, hr_error *err) {
    const hr_run_config *config = tenure->config;
    if (tenure->options->fresh && hr_run_exists(config->run)) {
        if ((tenure->lock.fd < 0 && !lock_folder(tenure, true, err)) ||
            !hr_run_set_aside(config, err))
            return false;
        hr_run_lock_release(&tenure->lock);
    }
    return (tenure->lock.fd >= 0 || lock_folder(tenure, false, err)) &&
           hr_run_begin(config, identity, err);
}

static bool open_store(hr_tenure *tenure, hr_error *err) {
    hr_run_config *config = tenure->config;
    hr_presence_close(tenure->presence);
    tenure->presence = NULL;
    hr_store_close(tenure->lease.store);
    tenure->lease.store = NULL;
    if (!load_record(config->run, &tenure->record, err))
        return false;
    config->started = tenure->record.started;
    return hr_berth_open(&tenure->lease.store, config, &tenure->record, err);
}

static bool show_as(hr_tenure *tenure, hr_role role, hr_error *err) {
    if (tenure->presence)
        hr_presence_note(tenure->presence, role, (hr_weights_version){0}, 0);
    return tenure->presence || hr_presence_start(&tenure->presence, tenure->config, role,
                                                 hr_ranks_count(tenure->config), err);
}

static bool release_if_dead(hr_tenure *tenure, uint64_t worker, hr_error *err) {
    bool held;
    return !hr_run_lock_are_near(tenure->lock.worker, worker) ||
           hr_run_lock_is_alive(tenure->config->run, worker) ||
           hr_store_lease(tenure->lease.store, worker, 0, &held, err);
}

// So that a restart after a crash need not wait for the lease to run out.
static bool release_for_the_dead(hr_tenure *tenure, hr_error *err) {
    hr_writers writers = {0};
    bool ok = release_if_dead(tenure, hr_run_lock_swap_asker(&tenure->lock), err) &&
              hr_fence_list_writers(tenure->config->run, &writers, err);
    for (size_t i = 0; ok && i < writers.count; i++)
        ok = release_if_dead(tenure, writers.workers[i], err);
    free(writers.workers);
    return ok;
}

static bool ask_for_lease(hr_tenure *tenure, hr_error *err) {
    const hr_run_config *config = tenure->config;
    bool held = false;
    bool ok =
        hr_store_lease(tenure->lease.store, config->worker, config->fleet.lease_s, &held, err);
    tenure->has_lease = ok && held;
    return ok;
}

// False if it was stopped.
static bool pause_until_next_try(const hr_tenure *tenure) {
    double end = hr_now() + hr_lease_interval(tenure->config);
    while (!atomic_load(tenure->options->stop) && hr_now() < end)
        hr_sleep(fmax(0, fmin(end - hr_now(), stop_check_interval_s)));
    return !atomic_load(tenure->options->stop);
}

// `train` does not stand by, but the holder may have died where the locks cannot tell.
static bool outwait_lease(hr_tenure *tenure, hr_error *err) {
    const hr_run_config *config = tenure->config;
    if (hr_fence_has_live_writer(config->run))
        return hr_run_reject_in_use(config->run, err);
    hr_log("waiting up to %g s for the lease of the run's last learner to run out",
           config->fleet.lease_s);
    double deadline = hr_now() + config->fleet.lease_s + hr_lease_interval(config);
    while (!tenure->has_lease && hr_now() < deadline && pause_until_next_try(tenure))
        if (!ask_for_lease(tenure, err))
            return false;
    return tenure->has_lease || hr_run_reject_in_use(config->run, err);
}

typedef struct {
    double answered_at; // when the store last did
    double asks_from;   // the lease is left alone until then
    bool cut_off, saw_unfinished, finished;
} vigil;

// A run may still show as finished while its learner starts to carry it on.
static bool read_state(hr_tenure *tenure, vigil *watch, hr_error *err) {
    hr_store_summary summary;
    if (!hr_store_summarize(tenure->lease.store, &summary, err))
        return false;
    watch->finished = summary.state == HR_RUN_FINISHED && watch->saw_unfinished &&
                      (tenure->has_lease || !hr_fence_has_live_writer(tenure->config->run));
    watch->saw_unfinished |= summary.state != HR_RUN_FINISHED;
    if (watch->finished)
        hr_log("finished at step %" PRId64 "; the run is in %s", summary.step, tenure->config->run);
    return true;
}

// After a time in which the store could not be reached, the learner gets one lease to come back.
static bool look(hr_tenure *tenure, vigil *watch, hr_error *err) {
    const hr_run_config *config = tenure->config;
    if ((watch->cut_off && !(open_store(tenure, err) && show_as(tenure, HR_ROLE_STANDBY, err))) ||
        !read_state(tenure, watch, err))
        return false;
    double now = hr_now(), lease_s = config->fleet.lease_s;
    if (watch->cut_off || (now > watch->answered_at + lease_s && now > watch->asks_from + lease_s))
        watch->asks_from = now + lease_s;
    if (watch->cut_off)
        hr_log("the store is back");
    watch->cut_off = false;
    watch->answered_at = now;
    return watch->finished || now < watch->asks_from ||
           (ask_for_lease(tenure, err) && (!tenure->has_lease || read_state(tenure, watch, err)));
}

// It may be meant, as when a run is resumed before its dead learner's lease has run out.
static void warn_of_other_terms(const hr_tenure *tenure, json_t *terms) {
    hr_manifest manifest;
    hr_error ignored;
    bool known = hr_manifest_read(&manifest, tenure->lease.store, &ignored) && manifest.json;
    const char *key = known ? hr_manifest_difference(&manifest, terms) : NULL;
    if (key)
        hr_log("warning: %s differs from the learner's, so the run's actors will end with an error "
               "once this one takes over; give it the learner's config and overrides",
               key);
    json_decref(manifest.json);
}

static bool stand_by(hr_tenure *tenure, json_t *terms, bool *ended, hr_error *err) {
    const hr_run_config *config = tenure->config;
    vigil watch = {.answered_at = hr_now()};
    hr_run_lock_end_start(&tenure->lock);
    tenure->options->on_start();
    tenure->stood_by = true;
    if (!show_as(tenure, HR_ROLE_STANDBY, err) || !read_state(tenure, &watch, err))
        return false;
    warn_of_other_terms(tenure, terms);
    hr_log("standing by: another learner has %s", config->run);
    while (!tenure->has_lease && !watch.finished) {
        if (!pause_until_next_try(tenure)) {
            hr_log("stopped while standing by");
            *ended = true;
            return true;
        }
        if (look(tenure, &watch, err))
            continue;
        tenure->has_lease = false;
        if (watch.cut_off && (err->status == HR_BAD_INPUT ||
                              hr_now() > watch.answered_at + config->fleet.patience_s))
            return false;
        if (!watch.cut_off)
            hr_log("%s; trying again for up to %g s", err->message, config->fleet.patience_s);
        watch.cut_off = true;
    }
    *ended = watch.finished;
    if (!watch.finished)
        hr_log("taking over, as the learner's lease has ended");
    return watch.finished || hr_run_check_formats(config->run, err);
}

// The lease of a store that the run has since left proves nothing.
static bool check_place(hr_tenure *tenure, hr_error *err) {
    const hr_run_config *config = tenure->config;
    hr_run_record now;
    if (!load_record(config->run, &now, err))
        return false;
    bool unchanged = strcmp(now.id, tenure->record.id) == 0 &&
                     strcmp(now.store.text, tenure->record.store.text) == 0;
    bool is_here = strcmp(now.id, config->id) == 0 && !now.store.text[0] == !config->store;
    tenure->record = now;
    return unchanged || is_here ||
           hr_fail(err, "another learner has moved %s to another store", config->run);
}

static bool move_in(hr_tenure *tenure, hr_error *err) {
    hr_run_config *config = tenure->config;
    hr_store_summary summary;
    if (!hr_fence_raise(&tenure->fence, config, err))
        return false;
    hr_run_lock_end_start(&tenure->lock);
    return check_place(tenure, err) && hr_lease_renew(&tenure->lease, err) &&
           (!atomic_load(&tenure->lease.lost) || hr_tenure_check(tenure, err)) &&
           hr_berth_occupy(tenure->lease.store, config, tenure->options->fresh, err) &&
           hr_store_summarize(tenure->lease.store, &summary, err) &&
           hr_lease_keep(&tenure->lease, err) && hr_fence_evict(&tenure->fence, err) &&
           hr_berth_warn_of_loss(config, &tenure->record, &summary, err) &&
           hr_run_enroll(config, err) && show_as(tenure, HR_ROLE_LEARNER, err);
}

bool hr_tenure_take(hr_tenure *tenure, json_t *identity, json_t *terms, bool *taken,
                    hr_error *err) {
    bool ended = false;
    *taken = false;
    if (!claim_folder(tenure, identity, err) || !open_store(tenure, err) ||
        !release_for_the_dead(tenure, err) || !ask_for_lease(tenure, err))
        return false;
    if (!tenure->has_lease && !(tenure->options->learner_only ? stand_by(tenure, terms, &ended, err)
                                                              : outwait_lease(tenure, err)))
        return false;
    *taken = !ended && move_in(tenure, err);
    return ended || *taken;
}

bool hr_tenure_check(hr_tenure *tenure, hr_error *err) {
    if (tenure->fence.count == 0)
        return true;
    hr_error ignored; // a store that is out of reach tells of no successor
    hr_lease_stop_keeping(&tenure->lease);
    if (hr_fence_is_taken(&tenure->fence) || !hr_store_is_cut_off(tenure->lease.store))
        hr_lease_renew(&tenure->lease, &ignored);
    if (!atomic_load(&tenure->lease.lost))
        return true;
    if (!hr_run_exists(tenure->config->run))
        return hr_fail(err, "%s was moved or removed while it trained", tenure->config->run);
    return hr_fail(err,
                   "this learner was replaced: another has taken over %s, as this one's lease of "
                   "%g s (fleet.lease) had run out",
                   tenure->config->run, tenure->config->fleet.lease_s);
}

void hr_tenure_close(hr_tenure *tenure) {
    hr_error ignored; // then the lease runs out
    bool held;
    hr_lease_stop_keeping(&tenure->lease);
    hr_presence_close(tenure->presence);
    bool gives_up = tenure->has_lease && !hr_store_is_cut_off(tenure->lease.store);
    hr_fence_lower(&tenure->fence);
    if (gives_up)
        hr_store_lease(tenure->lease.store, tenure->config->worker, 0, &held, &ignored);
    hr_store_close(tenure->lease.store);
    hr_run_lock_release(&tenure->lock);
}
