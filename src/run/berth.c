#include "run/berth.h"

#include "base/log.h"
#include "run/checkpoint.h"
#include "run/fence.h"
#include "run/lock.h"
#include "run/place.h"
#include "run/task.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

// Workers report more often than this.
static const double least_silence_s = 5;

typedef struct {
    char text[sizeof((hr_run_record){0}.id)];
} run_id;

static bool are_kin(const char *id, const char *other) {
    return strncmp(id, other, HR_RUN_LINEAGE_DIGITS) == 0;
}

// Without an id, that of the name. *out is NULL if there is none.
static bool open_run(hr_store **out, const hr_run_config *config, const char *id,
                     hr_store_access access, hr_error *err) {
    hr_store_address address = hr_run_address(config);
    address.id = id;
    address.patience_s = 0;
    *out = NULL;
    return hr_store_open_at(out, &address, access, err);
}

// *found is empty if the server has no such run.
static bool look_up(const hr_run_config *config, const char *id, run_id *found, hr_error *err) {
    hr_store *store;
    bool ok = open_run(&store, config, id, HR_STORE_READ_ONLY, err);
    snprintf(found->text, sizeof found->text, "%s", store ? hr_store_id(store) : "");
    hr_store_close(store);
    return ok;
}

static bool reject_name(const hr_run_config *config, const char *state, bool offer_fresh,
                        hr_error *err) {
    return hr_reject(err,
                     "the name %s belongs to %s on %s, and not to the one in %s; choose another "
                     "with fleet.name=NAME, or name that run's folder with run=FOLDER%s",
                     config->store_name.text, state, hr_run_shown_store(config).text, config->run,
                     offer_fresh ? "; --fresh takes the name for a new run" : "");
}

static bool find_live_learner(hr_store *store, const hr_run_config *config, bool *live,
                              hr_error *err) {
    hr_worker *workers = NULL;
    size_t count = 0;
    bool ok = hr_store_list_workers(store, &workers, &count, err);
    *live = false;
    for (size_t i = 0; ok && i < count; i++)
        *live |= workers[i].role == HR_ROLE_LEARNER && !workers[i].left &&
                 workers[i].silent_s < fmax(config->fleet.lease_s, least_silence_s);
    free(workers);
    return ok;
}

// Of the folder's own run the locks tell, unless its learner was on another host.
static bool has_far_writer(const hr_run_config *config) {
    hr_writers writers = {0};
    hr_error ignored;
    bool far = false;
    hr_fence_list_writers(config->run, &writers, &ignored);
    for (size_t i = 0; i < writers.count; i++)
        far |= !hr_run_lock_are_near(config->worker, writers.workers[i]);
    free(writers.workers);
    return far;
}

static bool check_holder(hr_store *holder, const hr_run_config *config, const char *id, bool fresh,
                         hr_error *err) {
    bool own = are_kin(hr_store_id(holder), id), live;
    if (!fresh)
        return own || reject_name(config, "another run", !id[0], err);
    if (own && !has_far_writer(config))
        return true;
    return find_live_learner(holder, config, &live, err) &&
           (!live || (own ? hr_run_reject_in_use(config->run, err)
                          : reject_name(config, "a live run", false, err)));
}

bool hr_berth_check(const hr_run_config *config, bool fresh, hr_error *err) {
    hr_store *holder = NULL;
    if (!config->store)
        return true;
    if (!hr_run_check_store(config, err) ||
        !open_run(&holder, config, NULL, HR_STORE_READ_ONLY, err))
        return false;
    // Read after the name, which a learner that starts at this moment takes after writing it.
    hr_run_record record;
    hr_error ignored;
    hr_run_record_load(&record, config->run, &ignored);
    json_decref(record.identity);
    bool ok = !holder || check_holder(holder, config, record.id, fresh, err);
    hr_store_close(holder);
    return ok;
}

// A run that its server has lost comes back under the next id, or workers from before would take
// the new epochs for the ones that they know.
static bool choose_id(const hr_run_config *config, const char *last, run_id *id, bool *exists,
                      hr_error *err) {
    if (!look_up(config, last, id, err) || (!id->text[0] && !look_up(config, NULL, id, err)))
        return false;
    *exists = are_kin(id->text, last);
    if (*exists)
        return true;
    run_id next;
    snprintf(next.text, sizeof next.text, "%.*s%04x", HR_RUN_LINEAGE_DIGITS, last,
             (unsigned)(uint16_t)(strtoul(last + HR_RUN_LINEAGE_DIGITS, NULL, 16) + 1));
    bool ok = look_up(config, next.text, id, err);
    *exists = id->text[0];
    *id = next;
    return ok;
}

static const char *place_of(const hr_run_config *config, const char *store) {
    return store[0] ? store : config->run;
}

bool hr_berth_open(hr_store **out, hr_run_config *config, const hr_run_record *record,
                   hr_error *err) {
    run_id id;
    memcpy(id.text, record->id, sizeof id.text);
    bool exists = false;
    *out = NULL;
    if (config->store && !choose_id(config, record->id, &id, &exists, err))
        return false;
    // The lease of another store would not keep two learners apart.
    if (!exists && strcmp(record->store.text, hr_run_shown_store(config).text) != 0 &&
        hr_fence_has_live_writer(config->run))
        return hr_reject(err,
                         "%s is in use by another learner, whose store is in %s; to stand by for "
                         "it, give the same `store`",
                         config->run, place_of(config, record->store.text));
    memcpy(config->id, id.text, sizeof config->id);
    return open_run(out, config, config->id, HR_STORE_READ_WRITE, err);
}

bool hr_berth_occupy(hr_store *store, const hr_run_config *config, bool fresh, hr_error *err) {
    run_id holder;
    if (!config->store)
        return true;
    if (!look_up(config, NULL, &holder, err) ||
        !hr_store_take_name(store, fresh || are_kin(holder.text, config->id), err))
        return false;
    hr_store_warn_of_risks(store);
    return true;
}

static void tell_of_consequences(const hr_run_config *config, const hr_store_summary *summary) {
    hr_log("the run goes on from its checkpoint, but %s%s",
           summary->next_id ? "the tasks or rows since then are drawn again"
                            : "with a new ledger, and draws its tasks or rows from the first again",
           config->task->window ? "; its replay window lacks what is gone, and fills anew" : "");
}

bool hr_berth_warn_of_loss(const hr_run_config *config, const hr_run_record *record,
                           const hr_store_summary *summary, hr_error *err) {
    hr_steps steps = {0};
    bool ok = hr_checkpoint_list(config->run, &steps, err);
    int64_t saved = steps.count ? steps.items[steps.count - 1] : 0;
    hr_steps_free(&steps);
    if (!ok || !hr_run_is_enrolled(config->run))
        return ok;
    hr_path store = hr_run_shown_store(config);
    bool is_another =
        strcmp(record->id, config->id) != 0 || !record->store.text[0] != !config->store;
    if (is_another && strcmp(record->store.text, store.text) != 0)
        hr_log("warning: `store` has changed; the episodes that were stored in %s stay there, and "
               "those that were waiting do not train",
               place_of(config, record->store.text));
    else if (is_another || (saved > 0 && summary->next_id == 0))
        hr_log("warning: %s no longer has this run, so its episodes are lost",
               place_of(config, store.text));
    else if (saved > summary->step)
        hr_log("warning: %s has this run only up to step %" PRId64 " of %" PRId64
               ", so later episodes are lost",
               place_of(config, store.text), summary->step, saved);
    else if (config->store && strcmp(record->name.text, config->store_name.text) != 0)
        hr_log("the run %s is now also named %s; if this folder is a copy, it shares its episodes "
               "with the original, so stop it and give it another `store`",
               record->name.text, config->store_name.text);
    if (saved > summary->step)
        tell_of_consequences(config, summary);
    return true;
}
