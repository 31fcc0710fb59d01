#include "run/learner.h"

#include "base/clock.h"
#include "base/log.h"
#include "run/manifest.h"
#include "run/outside.h"
#include "run/outside_plan.h"
#include "run/place.h"
#include "run/signal.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { MOST_SKIPPED_IN_A_ROW = 10 };

// A learner that finds no batch asks again soon, and then less and less often.
static const double first_pause_s = 0.00005, longest_pause_s = 0.004;
static const double pruning_interval_s = 0.5;

static bool meet_ranks(hr_learner *learner, hr_error *err) {
    const hr_run_config *config = learner->config;
    // The flag is that of a signal handler, and only the loop's view of it is constant.
    hr_comm_relay_stop(config->comm, (atomic_bool *)config->stop);
    if (!hr_replica_meet(&learner->replica, err))
        return false;
    if (config->comm)
        hr_log("%d ranks share each step%s", hr_comm_count(config->comm),
               config->shard && !config->task->window ? ", and split the weights" : "");
    return true;
}

bool hr_learner_open(hr_learner *learner, const hr_run_config *config, hr_team *team, size_t *bytes,
                     hr_error *err) {
    *learner = (hr_learner){.config = config, .team = team};
    const hr_learner_calls *calls = config->task->learner;
    if (!hr_replica_open(&learner->replica, config, team, bytes, err) || !meet_ranks(learner, err))
        return false;
    void *task = learner->replica.task;
    const hr_weights *parameters = learner->replica.parameters;
    learner->kept = config->task->kept ? config->task->kept->tensors(task) : NULL;
    if (config->task->window)
        *bytes += hr_window_open(&learner->window, config, task);
    size_t published = calls->published_type
                           ? parameters->size / sizeof(float) *
                                 hr_panel_bytes(calls->published_type(task), 1) / HR_PANEL
                           : 0;
    // The published weights are held as they are written, and again as an actor in this process
    // fetched them. A gate holds its two players.
    size_t copies = (config->comm ? 1 : 2) + (config->window.gate_every ? 2 : 0);
    *bytes += copies * published + hr_recorder_bytes(config, parameters, learner->kept);
    // Now, as --fresh may move the files that the run starts from.
    return hr_manifest_make_terms(&learner->terms, config, err);
}

static bool start_helpers(hr_learner *learner, int64_t epoch, bool resumed, hr_error *err) {
    const hr_run_config *config = learner->config;
    const hr_learner_calls *calls = config->task->learner;
    learner->evaluator = (hr_evaluator){
        .config = config, .after_each = &learner->pruner.chore, .events = &learner->metrics.events};
    learner->gate = (hr_gate){.config = config, .evaluator = &learner->evaluator};
    learner->recorder = (hr_recorder){
        .config = config,
        .parameters = learner->replica.parameters,
        .kept = learner->kept,
        .optimizer = &learner->replica.optimizer,
        .metrics = &learner->metrics,
        .evaluator = &learner->evaluator,
        .pruner = &learner->pruner,
        .gate = config->window.gate_every ? &learner->gate : NULL,
        .checkpoint_step = resumed ? learner->position.step : HR_NO_STEP,
        .published_type =
            calls->published_type ? calls->published_type(learner->replica.task) : HR_F32};
    hr_team_unpin(learner->team);
    return hr_evaluator_load(&learner->evaluator, learner->position.step, err) &&
           hr_pruner_start(&learner->pruner, &learner->evaluator, epoch, err) &&
           (learner->recorder.gate || hr_gate_forget(config->run, err)) &&
           hr_recorder_start(&learner->recorder, epoch, learner->position.step, err);
}

static bool publish_start(hr_learner *learner, hr_error *err) {
    const hr_learner_calls *calls = learner->config->task->learner;
    if (learner->recorder.gate)
        return true;
    if (!calls->published_type ||
        (learner->position.step == 0 && calls->starts_untrained(learner->replica.task)))
        return hr_store_publish(learner->store, NULL, 0, err);
    return hr_recorder_submit(&learner->recorder,
                              (hr_recording){learner->position, .publish = true}, err) &&
           hr_chore_wait(&learner->recorder.chore, err);
}

// A full store would refuse the weights, though learn.max_disk may have been lowered to mend that.
static bool make_room(hr_learner *learner, hr_error *err) {
    hr_chore_ask(&learner->pruner.chore);
    return hr_chore_wait(&learner->pruner.chore, err);
}

static bool resume(hr_learner *learner, bool *resumed, hr_error *err) {
    const hr_run_config *config = learner->config;
    hr_replica *replica = &learner->replica;
    if (!config->outside)
        return hr_checkpoint_resume(config->run, &learner->position, replica->parameters,
                                    learner->kept, &replica->optimizer, learner->team, resumed,
                                    err) &&
               hr_replica_align(replica, err);
    hr_path folder;
    json_t *plan;
    if (!hr_checkpoint_choose(config->run, &learner->position, &folder, err))
        return false;
    *resumed = folder.text[0];
    return hr_outside_plan(&plan, replica, learner->position.step, *resumed ? folder.text : NULL,
                           err) &&
           hr_outside_begin(config->outside, plan, replica->parameters, &learner->lanes, err);
}

static bool load(hr_learner *learner, hr_error *err) {
    const hr_run_config *config = learner->config;
    learner->groups = calloc((size_t)config->batch, sizeof *learner->groups);
    if (!learner->groups)
        return hr_no_memory(err);
    bool resumed;
    if (!hr_run_open_store(&learner->store, config, HR_STORE_READ_WRITE, err) ||
        !hr_replica_load(&learner->replica, err) || !resume(learner, &resumed, err))
        return false;
    int64_t step = learner->position.step, epoch;
    if (resumed)
        hr_log("resuming from the checkpoint of step %" PRId64, step);
    return hr_store_begin_epoch(learner->store, step, &epoch, err) &&
           hr_manifest_publish(config, learner->terms, learner->store, err) &&
           (!config->task->window ||
            hr_window_load(&learner->window, learner->store, learner->position, err)) &&
           hr_deliveries_open(&learner->deliveries, config->task, learner->store, err) &&
           hr_metrics_open(&learner->metrics, config->run, epoch, step, err) &&
           start_helpers(learner, epoch, resumed, err) && (!resumed || make_room(learner, err)) &&
           publish_start(learner, err);
}

bool hr_learner_load(hr_learner *learner, hr_error *err) {
    if (load(learner, err))
        return true;
    hr_replica_give_up(&learner->replica, err);
    return false;
}

void hr_learner_close(hr_learner *learner) {
    if (!learner->config)
        return;
    if (learner->config->outside)
        hr_outside_detach(learner->config->outside);
    for (int64_t i = 0; learner->groups && i < learner->config->batch; i++)
        hr_buf_free(&learner->groups[i].record);
    free(learner->groups);
    json_decref(learner->terms);
    hr_window_close(&learner->window);
    hr_deliveries_close(&learner->deliveries);
    // Each may still call on the next, and the pruner on the evaluator's records.
    hr_recorder_close(&learner->recorder);
    hr_gate_close(&learner->gate);
    hr_chore_close(&learner->evaluator.chore);
    hr_pruner_close(&learner->pruner);
    hr_evaluator_close(&learner->evaluator);
    hr_metrics_close(&learner->metrics);
    hr_store_close(learner->store);
    hr_replica_close(&learner->replica);
}

// The learner keeps its core from step to step, and lends it out only while it waits.
static void hold_core(hr_learner *learner, bool hold) {
    if (hold != learner->has_core)
        (hold ? hr_team_enter : hr_team_leave)(learner->team);
    learner->has_core = hold;
}

hr_activity hr_learner_activity(const hr_learner *learner) {
    hr_outside *outside = learner->config->outside;
    return outside && hr_outside_is_busy(outside) ? HR_COMPUTING : learner->activity;
}

static void measure_window(const hr_learner *learner, json_t *metrics) {
    const hr_window *window = &learner->window;
    json_object_set_new(metrics, "window", json_integer(hr_window_size(window)));
    json_object_set_new(metrics, "admitted", json_integer(window->mark.admitted));
    json_object_set_new(metrics, "drawn", json_integer(window->mark.drawn));
    if (learner->recorder.gate)
        json_object_set_new(metrics, "gate_step", json_integer(learner->gate.holder_step));
}

static void measure_staleness(const hr_learner *learner, json_t *metrics) {
    double sum = 0, most = 0;
    for (int64_t i = 0; i < learner->config->batch; i++) {
        double age =
            fmax(0, (double)(learner->position.step - learner->groups[i].header.oldest_version));
        sum += age;
        most = fmax(most, age);
    }
    hr_json_set_float(metrics, "staleness", sum / (double)learner->config->batch);
    json_object_set_new(metrics, "staleness_max", json_integer((json_int_t)most));
}

// Adds the time that it takes to *waited_s.
static bool await_recorder(hr_learner *learner, double *waited_s, hr_error *err) {
    if (!hr_recorder_is_borrowing(&learner->recorder))
        return hr_chore_check(&learner->recorder.chore, err);
    double start = hr_now();
    learner->activity = HR_STORING;
    hold_core(learner, false);
    bool ok = hr_chore_wait(&learner->recorder.chore, err);
    hold_core(learner, true);
    learner->activity = HR_COMPUTING;
    *waited_s += hr_now() - start;
    return ok;
}

// The recorder fetches split parameters from the other ranks, which can do one thing at a time.
static bool make_update(hr_learner *learner, hr_update update, json_t *metrics, double *waited_s,
                        double *norm, hr_error *err) {
    hr_replica *replica = &learner->replica;
    if (learner->config->task->window)
        update.draws = hr_window_draw(&learner->window);
    return (!replica->parameters->spread.held || await_recorder(learner, waited_s, err)) &&
           hr_replica_compute(replica, &update, metrics, err) &&
           await_recorder(learner, waited_s, err) &&
           hr_replica_apply(replica, update.rate, norm, err);
}

static void measure_exchange(const hr_learner *learner, json_t *metrics) {
    hr_json_set_float(metrics, "exchange_s", learner->replica.exchange.active_s);
    hr_json_set_float(metrics, "exchange_wait_s", learner->replica.exchange.waited_s);
}

static bool compute(hr_learner *learner, json_t *metrics, hr_step_commit *commit, hr_error *err) {
    const hr_run_config *config = learner->config;
    double rate = hr_run_learning_rate(config, learner->position.step, learner->position.elapsed_s);
    hold_core(learner, true);
    learner->activity = HR_COMPUTING;
    double start = hr_now(), waited_s = 0, norm = NAN;
    bool ok = true;
    int applied = 0;
    // An update that is not finite changes nothing, and ends the batch.
    for (; ok && applied < config->updates; applied++) {
        hr_update update = {.groups = learner->groups, .update = applied, .rate = rate};
        ok = make_update(learner, update, metrics, &waited_s, &norm, err);
        if (!isfinite(norm))
            break;
        if (ok && learner->kept)
            config->task->kept->follow(learner->replica.task, learner->replica.optimizer.updates);
    }
    double end = hr_now();
    learner->activity = HR_STORING;
    *commit = (hr_step_commit){
        .step = learner->position.step + 1,
        .skipped = applied == 0,
        .weights_follow = applied > 0 && config->task->learner->published_type,
        .busy_s = end - start - waited_s,
        .wall_s = end - (learner->last_step_end > 0 ? learner->last_step_end : start)};
    hr_json_set_float(metrics, "grad_norm", norm);
    hr_json_set_float(metrics, "lr", rate);
    hr_json_set_float(metrics, "disk_wait_s", waited_s);
    if (config->comm)
        measure_exchange(learner, metrics);
    json_object_set_new(metrics, "skipped", json_boolean(commit->skipped));
    if (config->task->window)
        measure_window(learner, metrics);
    else if (hr_task_has_rewards(config->task))
        measure_staleness(learner, metrics);
    return ok;
}

static bool commit_step(hr_learner *learner, const hr_step_commit *commit, hr_error *err) {
    if (commit->skipped)
        hr_log("step %" PRId64 " is skipped: its gradient is not finite", commit->step);
    learner->skipped_in_a_row = commit->skipped ? learner->skipped_in_a_row + 1 : 0;
    hr_step_commit stored = *commit;
    // What a window has admitted stays admitted, and its actors' weights keep their own step.
    if (learner->config->task->window) {
        stored.skipped = false;
        stored.weights_follow = true;
    }
    return hr_store_commit(learner->store, &stored, err);
}

// A window's steps are too short to publish each, or to wait for the last publication.
static bool is_time_to_publish(hr_learner *learner) {
    const hr_run_config *config = learner->config;
    if (!config->task->window)
        return true;
    if (config->window.gate_every)
        return learner->position.step % config->window.gate_every == 0;
    if (hr_now() < learner->last_publishing + config->window.publish_s ||
        hr_chore_is_busy(&learner->recorder.chore))
        return false;
    learner->last_publishing = hr_now();
    return true;
}

static bool record_step(hr_learner *learner, bool publish, hr_error *err) {
    int64_t step = learner->position.step;
    hr_recording job = {learner->position, publish, step % learner->config->checkpoint_every == 0,
                        hr_evaluator_is_due(&learner->evaluator, step)};
    return hr_recorder_submit(&learner->recorder, job, err);
}

static void read_clock(hr_learner *learner) {
    learner->position.elapsed_s = learner->elapsed_before + hr_now() - learner->clock_start;
}

static bool take_step(hr_learner *learner, hr_progress *progress, hr_error *err) {
    json_t *metrics = json_pack("{s:I}", "step", (json_int_t)learner->position.step + 1);
    hr_step_commit commit;
    bool ok = (metrics || hr_no_memory(err)) && compute(learner, metrics, &commit, err);
    if (ok) {
        double end = hr_now(), interval = end - fmax(learner->last_step_end, learner->clock_start);
        learner->last_step_end = end;
        read_clock(learner);
        hr_json_set_float(metrics, "utilization", commit.busy_s / commit.wall_s);
        hr_json_set_float(metrics, "busy_s", commit.busy_s);
        hr_json_set_float(metrics, "step_s", interval);
        hr_json_set_float(metrics, "elapsed_s", learner->position.elapsed_s);
        ok = hr_deliveries_measure(&learner->deliveries, learner->store, metrics, interval, err) &&
             commit_step(learner, &commit, err) &&
             hr_metrics_append(&learner->metrics, metrics, err);
    }
    if (ok) {
        learner->position.step++;
        learner->position.window = learner->window.mark;
        ok = record_step(learner, commit.weights_follow && is_time_to_publish(learner), err);
        hr_progress_step(progress, learner->position, metrics);
    }
    json_decref(metrics);
    return ok;
}

static bool pack(hr_learner *learner, hr_arrays *arrays, json_t *metrics, hr_error *err) {
    const hr_task *task = learner->config->task;
    for (int64_t i = 0; i < (task->window ? learner->config->updates : 1); i++)
        if (!task->outside->pack(learner->replica.task, learner->groups,
                                 task->window ? hr_window_draw(&learner->window) : NULL,
                                 learner->lanes, arrays, metrics, err))
            return false;
    (task->window ? measure_window : measure_staleness)(learner, metrics);
    return true;
}

// A step for a learner outside, which is still on the one before. The last is awaited, so that the
// store gets all their times.
static bool hand_out_step(hr_learner *learner, hr_progress *progress, hr_error *err) {
    const hr_run_config *config = learner->config;
    double rate = hr_run_learning_rate(config, learner->position.step, learner->position.elapsed_s);
    double now = hr_now(), interval = now - fmax(learner->last_step_end, learner->clock_start);
    learner->last_step_end = now;
    hr_step_commit commit = {.step = learner->position.step + 1, .weights_follow = true};
    json_t *metrics = json_pack("{s:I}", "step", (json_int_t)commit.step);
    hr_arrays arrays = {0};
    hr_json_set_float(metrics, "lr", rate);
    hr_json_set_float(metrics, "elapsed_s", learner->position.elapsed_s);
    bool ok = (metrics || hr_no_memory(err)) && pack(learner, &arrays, metrics, err) &&
              hr_deliveries_measure(&learner->deliveries, learner->store, metrics, interval, err);
    hr_run_position position = {commit.step, learner->position.elapsed_s, learner->window.mark};
    ok =
        ok && hr_outside_train(config->outside, &arrays, rate,
                               (hr_step_note){metrics, position, &learner->metrics, progress}, err);
    hr_arrays_free(&arrays);
    json_decref(metrics);
    if (!ok || (commit.step == config->steps && !hr_outside_await_steps(config->outside, 1, err)))
        return false;
    learner->skipped_in_a_row =
        hr_min(hr_outside_collect(config->outside, &commit), MOST_SKIPPED_IN_A_ROW);
    learner->position = position;
    return hr_store_commit(learner->store, &commit, err) &&
           record_step(learner, is_time_to_publish(learner), err) &&
           hr_outside_await_steps(config->outside, 2, err);
}

// Ends the run once `patience` groups in a row have taught nothing.
static bool check_signal(hr_learner *learner, bool *hopeless, hr_error *err) {
    hr_store_summary summary;
    if (!hr_store_summarize(learner->store, &summary, err))
        return false;
    hr_signal signal =
        hr_signal_judge(learner->config, &summary, learner->ending, sizeof learner->ending);
    *hopeless = signal == HR_SIGNAL_TOO_HARD;
    learner->finished = signal == HR_SIGNAL_MASTERED;
    return true;
}

static bool begin(hr_learner *learner, const atomic_bool *stop, hr_error *err) {
    hr_store_summary summary;
    if (!hr_store_summarize(learner->store, &summary, err))
        return false;
    int64_t first_needed = learner->position.window.first_step;
    if (summary.trimmed_step >= (first_needed ? first_needed : learner->position.step + 1))
        hr_log("episodes up to step %" PRId64 " were trimmed, so they do not train again",
               summary.trimmed_step);
    learner->clock_start = hr_now();
    learner->elapsed_before = learner->position.elapsed_s;
    hr_evaluator *evaluator = &learner->evaluator;
    evaluator->team = learner->evaluation_team;
    evaluator->stop = stop;
    // Later scores need one of the starting point to be compared with.
    hr_recording job = {learner->position,
                        .evaluate = learner->config->eval_every && !evaluator->has_history};
    return hr_evaluator_start(evaluator, err) && hr_recorder_submit(&learner->recorder, job, err);
}

static bool tend_helpers(hr_learner *learner, hr_error *err) {
    if (hr_now() > learner->last_pruning + pruning_interval_s) {
        learner->last_pruning = hr_now();
        hr_chore_ask(&learner->pruner.chore);
    }
    return hr_comm_check(learner->config->comm, err) &&
           hr_chore_check(&learner->recorder.chore, err) &&
           hr_chore_check(&learner->gate.chore, err) && hr_chore_check(&learner->pruner.chore, err);
}

// Sets *ready if a step can follow.
static bool take_batch(hr_learner *learner, bool *ready, bool *hopeless, hr_error *err) {
    const hr_run_config *config = learner->config;
    if (config->task->window)
        return hr_window_admit(&learner->window, learner->store, learner->position.step + 1, ready,
                               err);
    return hr_store_take(learner->store, config->batch, config->max_staleness, learner->groups,
                         ready, err) &&
           (*ready || check_signal(learner, hopeless, err));
}

static bool train(hr_learner *learner, const atomic_bool *stop, hr_progress *progress,
                  bool *hopeless, hr_error *err) {
    const hr_run_config *config = learner->config;
    double pause_s = first_pause_s;
    while (!learner->finished && !*hopeless && learner->skipped_in_a_row < MOST_SKIPPED_IN_A_ROW) {
        read_clock(learner);
        learner->finished =
            hr_run_progress(config, learner->position.step, learner->position.elapsed_s) >= 1;
        if (learner->finished || atomic_load(stop))
            break;
        bool taken;
        if (!tend_helpers(learner, err) || !take_batch(learner, &taken, hopeless, err) ||
            !hr_republish_if_starved(&learner->republisher, taken, &learner->recorder,
                                     learner->store, err) ||
            (taken && !(config->outside ? hand_out_step : take_step)(learner, progress, err)))
            return false;
        if (!taken) {
            learner->activity = HR_WAITING;
            hold_core(learner, false);
            hr_sleep(pause_s);
        }
        pause_s = taken ? first_pause_s : fmin(1.5 * pause_s, longest_pause_s);
    }
    return true;
}

bool hr_learner_run(hr_learner *learner, const atomic_bool *stop, hr_progress *progress,
                    hr_error *err) {
    bool hopeless = false;
    bool ok = begin(learner, stop, err) && train(learner, stop, progress, &hopeless, err);
    hr_outside *outside = learner->config->outside;
    ok = ok && !(outside && hr_outside_is_abandoned(outside, err));
    hold_core(learner, false);
    learner->activity = HR_WAITING;
    atomic_store(&learner->gate.stop, true);
    hr_recording last = {learner->position, .checkpoint = true,
                         .evaluate = learner->finished && learner->config->eval_every};
    // After a failure the parameters may be ahead of the store, and must not be saved.
    if (!ok || !hr_recorder_submit(&learner->recorder, last, err) ||
        !hr_chore_wait(&learner->recorder.chore, err)) {
        if (outside)
            hr_outside_detach(outside);
        hr_replica_give_up(&learner->replica, err);
        return false;
    }
    if (learner->skipped_in_a_row == MOST_SKIPPED_IN_A_ROW)
        return hr_fail(
            err,
            "the gradient was not finite in %d steps in a row; %slower learn.lr and start anew "
            "with --fresh",
            MOST_SKIPPED_IN_A_ROW,
            hr_task_has_rewards(learner->config->task) && !learner->config->task->window
                ? "check the size of the rewards, or "
                : "");
    return !hopeless || hr_fail(err, "%s", learner->ending);
}

bool hr_learner_finish(hr_learner *learner, hr_error *err) {
    hr_gate_stop(&learner->gate);
    return hr_evaluator_finish(&learner->evaluator, err) &&
           hr_chore_wait(&learner->pruner.chore, err);
}
