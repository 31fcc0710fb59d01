#include "run/train.h"

#include "base/clock.h"
#include "base/log.h"
#include "run/place.h"
#include "run/roles.h"
#include "run/tenure.h"
#include "run/timeline.h"

#include <inttypes.h>
#include <stdlib.h>

static const double redraw_interval_s = 0.05, watch_interval_s = 0.005;

typedef struct {
    hr_run_config *config;
    const hr_train_options *options;
    hr_tenure tenure;
    hr_roles roles;
    hr_progress progress;
    hr_timeline timeline;
    int64_t epoch, first_step;
    hr_error actor_error, learner_error;
    atomic_bool actor_stop, steps_ended, learner_ended;
} training;

static void *act(void *argument) {
    training *run = argument;
    if (!hr_actor_run(&run->roles.actor, &run->actor_stop, &run->actor_error))
        atomic_store(run->options->stop, true);
    else
        run->actor_error.status = HR_OK;
    return NULL;
}

// After a success `stop` stays as it is, so that the ending too may wait for a store that is down.
static void *learn(void *argument) {
    training *run = argument;
    hr_learner *learner = &run->roles.learner;
    bool ok = hr_learner_run(learner, run->options->stop, &run->progress, &run->learner_error);
    atomic_store(&run->actor_stop, true);
    atomic_store(&run->steps_ended, true);
    if (ok && hr_learner_finish(learner, &run->learner_error))
        run->learner_error.status = HR_OK;
    else
        atomic_store(run->options->stop, true);
    atomic_store(&run->learner_ended, true);
    return NULL;
}

static void redraw(training *run, hr_store *store) {
    size_t backlog = hr_evaluator_backlog(&run->roles.learner.evaluator);
    hr_store_summary summary;
    hr_error ignored;
    if (atomic_load(run->options->stop))
        hr_log_status("stopping after this step; Ctrl-C again stops at once");
    else if (atomic_load(&run->steps_ended) && backlog)
        hr_log_status(hr_path_format("evaluating, with %zu to go", backlog).text);
    else if (hr_store_summarize(store, &summary, &ignored))
        hr_progress_redraw(&run->progress, summary.ledger.produced);
}

// `seconds` have passed since the last call.
static void note_presence(training *run, double seconds) {
    hr_learner *learner = &run->roles.learner;
    pthread_mutex_lock(&run->progress.lock);
    int64_t step = run->progress.position.step;
    pthread_mutex_unlock(&run->progress.lock);
    hr_presence_note(run->tenure.presence, HR_ROLE_LEARNER, (hr_weights_version){run->epoch, step},
                     step - run->first_step);
    hr_activity activity = hr_learner_activity(learner);
    hr_load load = {.busy = activity == HR_COMPUTING};
    hr_presence_spend(run->tenure.presence, load, seconds);
    if (!atomic_load(&run->steps_ended))
        hr_timeline_note(&run->timeline,
                         (hr_moment){step, load.busy, activity == HR_STORING,
                                     hr_evaluator_backlog(&learner->evaluator) > 0},
                         seconds);
}

// The actor has a stop of its own, as it ends before the last evaluations do.
static void watch(training *run) {
    hr_store *store = NULL;
    hr_store_address address = hr_run_address(run->config);
    address.patience_s = 0;
    hr_error ignored; // the roles meet the same faults, and report them
    if (hr_log_is_live())
        hr_store_open_at(&store, &address, HR_STORE_READ_ONLY, &ignored);
    double noted_at = hr_now();
    for (double drawn_at = 0; !atomic_load(&run->learner_ended); hr_sleep(watch_interval_s)) {
        if (atomic_load(run->options->stop))
            atomic_store(&run->actor_stop, true);
        double now = hr_now();
        note_presence(run, now - noted_at);
        noted_at = now;
        if (store && hr_now() > drawn_at + redraw_interval_s) {
            drawn_at = hr_now();
            redraw(run, store);
        }
    }
    note_presence(run, 0);
    hr_store_close(store);
}

static bool run_roles(training *run, hr_error *err) {
    pthread_t actor, learner;
    if (pthread_create(&learner, NULL, learn, run) != 0)
        return hr_fail(err, "cannot start the learner's thread");
    bool acting = run->roles.acts && pthread_create(&actor, NULL, act, run) == 0;
    if (run->roles.acts && !acting) {
        hr_error_set(&run->actor_error, HR_FAILURE, "cannot start the actor's thread");
        atomic_store(run->options->stop, true);
    }
    watch(run);
    pthread_join(learner, NULL);
    if (acting)
        pthread_join(actor, NULL);
    *err = run->actor_error.status != HR_OK ? run->actor_error : run->learner_error;
    return err->status == HR_OK;
}

// Returns false. Before its epoch has begun, a learner changes nothing.
static bool record_failure(training *run, hr_error *err) {
    hr_error ignored; // such as the full disk that is being reported
    hr_store *store = run->roles.learner.store;
    atomic_store(run->options->stop, true);
    if (!store || !hr_tenure_check(&run->tenure, err))
        return false;
    if (run->learner_error.status != HR_OK && strcmp(err->message, run->learner_error.message) != 0)
        hr_log("error: %s", run->learner_error.message);
    hr_store_set_state(store, HR_RUN_FAILED, err->message, &ignored);
    return false;
}

static bool record_ending(const hr_learner *learner, hr_error *err) {
    if (!hr_store_set_state(learner->store, learner->finished ? HR_RUN_FINISHED : HR_RUN_STOPPED,
                            learner->ending, err) ||
        !hr_store_drop_weights(learner->store, err))
        return false;
    if (learner->ending[0])
        hr_log("%s", learner->ending);
    if (!learner->finished)
        hr_log("stopped with a checkpoint at step %" PRId64 "; the same command carries on",
               learner->position.step);
    else
        hr_log("finished at step %" PRId64 "; the run is in %s", learner->position.step,
               learner->config->run);
    return true;
}

static bool train(training *run, hr_error *err) {
    hr_learner *learner = &run->roles.learner;
    hr_store_summary summary;
    if (!hr_roles_load(&run->roles, err) || !hr_store_summarize(learner->store, &summary, err))
        return record_failure(run, err);
    run->epoch = summary.epoch;
    run->first_step = learner->position.step;
    // A second call would make a second Ctrl-C count as the first.
    if (!run->tenure.stood_by)
        run->options->on_start();
    if (!run->roles.acts)
        hr_log("the learner is ready, and trains on what `headrace actor` delivers to %s",
               hr_store_title(learner->store));
    hr_progress_open(&run->progress, run->config, learner->position);
    bool ok = hr_timeline_open(&run->timeline, run->config, learner->position, err) &&
              run_roles(run, err);
    hr_timeline_close(&run->timeline);
    hr_progress_close(&run->progress);
    return ok ? record_ending(learner, err) : record_failure(run, err);
}

static bool take_tenure(training *run, bool *taken, hr_error *err) {
    json_t *identity = hr_roles_identity(&run->roles);
    bool ok = (identity || hr_no_memory(err)) &&
              hr_tenure_take(&run->tenure, identity, run->roles.learner.terms, taken, err);
    json_decref(identity);
    return ok;
}

bool hr_train(hr_run_config *config, const hr_train_options *options, hr_error *err) {
    training *run = calloc(1, sizeof *run);
    if (!run)
        return hr_no_memory(err);
    run->config = config;
    run->options = options;
    config->stop = options->stop;
    bool taken = false;
    // A live run is refused at once, but nothing on disk changes until the config has proved good.
    bool ok = hr_tenure_open(&run->tenure, config, options, err) &&
              hr_roles_open(&run->roles, config, options, err) && take_tenure(run, &taken, err) &&
              (!taken || train(run, err));
    // Whatever failed in a learner that was replaced, it failed for that reason.
    if (!ok)
        hr_tenure_check(&run->tenure, err);
    atomic_store(options->stop, true);
    hr_roles_close(&run->roles);
    hr_tenure_close(&run->tenure);
    free(run);
    return ok;
}
