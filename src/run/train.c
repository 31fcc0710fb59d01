#include "run/train.h"

#include "base/clock.h"
#include "base/log.h"
#include "run/actor.h"
#include "run/folder.h"
#include "run/learner.h"
#include "run/place.h"

#include <inttypes.h>
#include <unistd.h>

static const double redraw_interval_s = 0.05, watch_interval_s = 0.005;

typedef struct {
    hr_run_config *config;
    const hr_train_options *options;
    int lock;
    hr_pool *pools[2];
    hr_team *actor_team, *learner_team;
    hr_actor actor;
    hr_learner learner;
    hr_progress progress;
    hr_error actor_error, learner_error;
    atomic_bool actor_stop, steps_ended, learner_ended;
} training;

// With a number of threads for either role, each gets a pool and cores of its own.
static bool open_pools(training *run, hr_error *err) {
    int threads = run->options->threads;
    int actor = (int)run->config->actor_threads, learner = (int)run->config->learner_threads;
    if (!actor && !learner) {
        if (!hr_pool_open(&run->pools[0], threads, -1, err))
            return false;
        run->actor_team = hr_pool_team(run->pools[0], 0);
        run->learner_team = hr_pool_team(run->pools[0], 1);
        return true;
    }
    actor = actor ? actor : hr_max(1, threads - learner);
    learner = learner ? learner : hr_max(1, threads - actor);
    // With cores to spare the system does better, as it sees what else is running.
    bool pin = actor + learner == hr_core_count();
    if (!hr_pool_open(&run->pools[0], actor, pin ? 0 : -1, err) ||
        !hr_pool_open(&run->pools[1], learner, pin ? actor : -1, err))
        return false;
    run->actor_team = hr_pool_team(run->pools[0], 0);
    run->learner_team = hr_pool_team(run->pools[1], 0);
    return true;
}

static void announce_batch(const training *run) {
    const hr_run_config *config = run->config;
    double millions = (double)hr_weights_value_count(run->learner.parameters) / 1e6;
    int64_t group_size = config->task->group_size(config);
    if (config->task->window)
        hr_log("%" PRId64 " %s a step (%" PRId64 " batches of %" PRId64
               "), each drawn %g times, training %.2fM weights",
               config->batch * config->updates, config->task->window->sample_name, config->updates,
               config->batch, config->window.reuse, millions);
    else if (hr_task_has_rewards(config->task))
        hr_log("%" PRId64 " episodes a step (%" PRId64 " groups of %" PRId64
               "), training %.2fM weights",
               config->batch * group_size, config->batch, group_size, millions);
    else
        hr_log("%" PRId64 " rows a step, training %.2fM weights", config->batch, millions);
}

static bool check_memory(const training *run, size_t learner, size_t actor, size_t evaluation,
                         size_t available, hr_error *err) {
    size_t total = learner + actor + evaluation;
    bool acts = hr_task_has_rewards(run->config->task);
    hr_buf parts = {0};
    if (acts)
        hr_buf_printf(&parts, ", actor %.2f", hr_gibibytes(actor));
    if (run->config->eval_every || run->config->window.gate_every)
        hr_buf_printf(&parts, ", evaluation %.2f", hr_gibibytes(evaluation));
    hr_log("%.2f GiB of memory planned (learner %.2f%s); %d threads, %s kernels",
           hr_gibibytes(total), hr_gibibytes(learner), hr_buf_text(&parts),
           hr_team_threads(run->actor_team) +
               (run->pools[1] ? hr_team_threads(run->learner_team) : 0),
           hr_kernels.name);
    hr_buf_free(&parts);
    if (total > available && run->config->task->window)
        return hr_fail(err,
                       "the run needs %.1f GiB of memory, but only %.1f are free; lower "
                       "learn.window, or choose a smaller model",
                       hr_gibibytes(total), hr_gibibytes(available));
    return total <= available ||
           hr_fail(err,
                   "the run needs %.1f GiB of memory, but only %.1f are free; lower "
                   "rollout.max_length%s, %suse LoRA, or choose a smaller model",
                   hr_gibibytes(total), hr_gibibytes(available),
                   acts ? " or rollout.cache_tokens" : "", evaluation ? "remove eval.every, " : "");
}

static bool open_roles(training *run, hr_error *err) {
    const hr_run_config *config = run->config;
    size_t learner_bytes, actor_bytes, evaluation_bytes = 0, available = hr_memory_available();
    // The learner first, so that what it cannot train is refused before an environment starts.
    if (!hr_learner_open(&run->learner, config, run->learner_team, &learner_bytes, err) ||
        !hr_actor_open(&run->actor, config, run->actor_team, &actor_bytes, err))
        return false;
    if (config->task->actor->steps)
        run->config->steps = config->task->actor->steps(run->actor.task);
    // The first pool is the shared one, or the actor's.
    hr_team *team = run->learner.evaluation_team = hr_pool_team(run->pools[0], 2);
    if ((config->eval_every || config->window.gate_every) &&
        !config->task->plan_evaluation(config, team, &evaluation_bytes, err))
        return false;
    announce_batch(run);
    return check_memory(run, learner_bytes, actor_bytes, evaluation_bytes, available, err);
}

// Templates may show the date, which must not change within a run.
static bool find_start_time(training *run, hr_error *err) {
    hr_run_record record = {.started = hr_wall_time()};
    bool ok =
        run->options->fresh || run->lock < 0 || hr_run_record_load(&record, run->config->run, err);
    run->config->started = record.started;
    json_decref(record.identity);
    return ok;
}

static bool claim_folder(training *run, hr_error *err) {
    const char *folder = run->config->run;
    if (run->options->fresh && run->lock >= 0) {
        if (!hr_run_set_aside(run->config, err))
            return false;
        close(run->lock);
        run->lock = -1;
    }
    if (run->lock < 0 && !hr_run_lock(folder, &run->lock, err))
        return false;
    json_t *identity = json_pack("{s:s}", "task", run->config->task->name);
    json_t *own = run->config->task->learner->identity(run->learner.task);
    bool ok = (json_object_update(identity, own) == 0 || hr_no_memory(err)) &&
              hr_run_enroll(run->config, identity, err);
    json_decref(identity);
    json_decref(own);
    return ok;
}

static void *act(void *argument) {
    training *run = argument;
    if (!hr_actor_run(&run->actor, &run->actor_stop, &run->actor_error))
        atomic_store(run->options->stop, true);
    else
        run->actor_error.status = HR_OK;
    return NULL;
}

static void *learn(void *argument) {
    training *run = argument;
    bool ok =
        hr_learner_run(&run->learner, run->options->stop, &run->progress, &run->learner_error);
    atomic_store(&run->actor_stop, true);
    atomic_store(&run->steps_ended, true);
    if (ok && hr_learner_finish(&run->learner, &run->learner_error))
        run->learner_error.status = HR_OK;
    atomic_store(run->options->stop, true);
    atomic_store(&run->learner_ended, true);
    return NULL;
}

static void redraw(training *run, hr_store *store) {
    size_t backlog = hr_evaluator_backlog(&run->learner.evaluator);
    hr_store_summary summary;
    hr_error ignored;
    if (atomic_load(run->options->stop))
        hr_log_status("stopping after this step; Ctrl-C again stops at once");
    else if (atomic_load(&run->steps_ended) && backlog)
        hr_log_status(hr_path_format("evaluating, with %zu to go", backlog).text);
    else if (hr_store_summarize(store, &summary, &ignored))
        hr_progress_redraw(&run->progress, summary.ledger.produced);
}

// The actor has a stop of its own, as it ends before the last evaluations do.
static void watch(training *run) {
    hr_store *store = NULL;
    hr_error ignored; // the roles meet the same faults, and report them
    bool draws =
        hr_log_is_live() && hr_run_open_store(&store, run->config, HR_STORE_READ_ONLY, &ignored);
    for (double drawn_at = 0; !atomic_load(&run->learner_ended); hr_sleep(watch_interval_s)) {
        if (atomic_load(run->options->stop))
            atomic_store(&run->actor_stop, true);
        if (draws && hr_now() > drawn_at + redraw_interval_s) {
            drawn_at = hr_now();
            redraw(run, store);
        }
    }
    hr_store_close(store);
}

static bool run_roles(training *run, hr_error *err) {
    pthread_t actor, learner;
    run->options->on_start();
    if (pthread_create(&learner, NULL, learn, run) != 0)
        return hr_fail(err, "cannot start the learner's thread");
    bool acting = pthread_create(&actor, NULL, act, run) == 0;
    if (!acting) {
        hr_error_set(&run->actor_error, HR_FAILURE, "cannot start the actor's thread");
        atomic_store(run->options->stop, true);
    }
    watch(run);
    pthread_join(learner, NULL);
    if (acting)
        pthread_join(actor, NULL);
    if (run->actor_error.status != HR_OK && run->learner_error.status != HR_OK &&
        strcmp(run->actor_error.message, run->learner_error.message) != 0)
        hr_log("error: %s", run->learner_error.message);
    *err = run->actor_error.status != HR_OK ? run->actor_error : run->learner_error;
    return err->status == HR_OK;
}

static bool record_ending(const hr_learner *learner, bool ok, hr_error *err) {
    if (!ok) {
        hr_error ignored; // such as the full disk that is being reported
        hr_store_set_state(learner->store, HR_RUN_FAILED, err->message, &ignored);
        return false;
    }
    if (learner->ending[0])
        hr_log("%s", learner->ending);
    if (!learner->finished)
        hr_log("stopped with a checkpoint at step %" PRId64 "; the same command carries on",
               learner->position.step);
    else
        hr_log("finished at step %" PRId64 "; the run is in %s", learner->position.step,
               learner->config->run);
    return hr_store_set_state(learner->store, learner->finished ? HR_RUN_FINISHED : HR_RUN_STOPPED,
                              learner->ending, err) &&
           hr_store_drop_weights(learner->store, err);
}

bool hr_train(hr_run_config *config, const hr_train_options *options, hr_error *err) {
    training run = {.config = config, .options = options, .lock = -1};
    // A live run is refused at once, but nothing on disk changes until the config has proved good.
    bool ok = hr_run_check_vacant(config->run, err) &&
              (!hr_run_exists(config->run) || hr_run_lock(config->run, &run.lock, err)) &&
              find_start_time(&run, err) && open_pools(&run, err) && open_roles(&run, err) &&
              claim_folder(&run, err) && hr_actor_load(&run.actor, err) &&
              hr_learner_load(&run.learner, err);
    if (ok) {
        hr_progress_open(&run.progress, config, run.learner.position);
        ok = run_roles(&run, err);
        hr_progress_close(&run.progress);
        ok = record_ending(&run.learner, ok, err);
    }
    hr_actor_close(&run.actor);
    hr_learner_close(&run.learner);
    hr_pool_close(run.pools[0]);
    hr_pool_close(run.pools[1]);
    if (run.lock >= 0)
        close(run.lock);
    return ok;
}
