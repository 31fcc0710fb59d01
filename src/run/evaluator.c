#include "run/evaluator.h"

#include "base/clock.h"
#include "base/log.h"
#include "run/checkpoint.h"
#include "run/curves.h"
#include "run/folder.h"
#include "run/scores.h"

#include <inttypes.h>
#include <string.h>

enum { BACKLOG_WORTH_A_WARNING = 4 };

bool hr_evaluator_is_due(const hr_evaluator *evaluator, int64_t step) {
    int64_t every = evaluator->config->eval_every;
    return every > 0 && step % every == 0;
}

// Marks the lines of other settings, and drops those of steps that were rolled back and the
// failures that can be tried again.
static void revise(const hr_evaluator *evaluator, json_t *lines, int64_t last_step,
                   const hr_steps *kept) {
    bool evaluating = evaluator->config->eval_every > 0;
    for (size_t i = json_array_size(lines); i-- > 0;) {
        json_t *line = json_array_get(lines, i);
        int64_t step = hr_score_step(line);
        if (step > last_step || (!hr_score_has_result(line) && hr_steps_has(kept, step) &&
                                 hr_evaluator_is_due(evaluator, step)))
            json_array_remove(lines, i);
        else if (evaluating && json_equal(json_object_get(line, "settings"), evaluator->settings))
            json_object_del(line, "outdated");
        else if (evaluating)
            json_object_set_new(line, "outdated", json_true());
    }
}

static bool find_work(hr_evaluator *evaluator, const json_t *lines, const hr_steps *kept,
                      hr_error *err) {
    for (size_t i = 0; i < json_array_size(lines); i++) {
        const json_t *line = json_array_get(lines, i);
        hr_steps *set = hr_score_is_outdated(line) ? &evaluator->rivals : &evaluator->scored;
        if (hr_score_has_result(line) && hr_steps_has(kept, hr_score_step(line)) &&
            !hr_steps_add(set, hr_score_step(line), err))
            return false;
    }
    for (size_t i = 0; i < kept->count; i++) {
        int64_t step = kept->items[i];
        if (hr_steps_has(&evaluator->scored, step))
            hr_steps_remove(&evaluator->rivals, step);
        else if (evaluator->config->eval_every &&
                 (hr_evaluator_is_due(evaluator, step) || hr_steps_has(&evaluator->rivals, step)) &&
                 !hr_steps_add(&evaluator->waiting, step, err))
            return false;
    }
    if (evaluator->rivals.count && evaluator->config->eval_every)
        hr_log("the evaluation's settings or rows have changed, so the kept checkpoints are "
               "evaluated again");
    return true;
}

bool hr_evaluator_load(hr_evaluator *evaluator, int64_t step, hr_error *err) {
    const hr_run_config *config = evaluator->config;
    evaluator->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    evaluator->team_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    evaluator->file_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    evaluator->in_progress = HR_NO_STEP;
    hr_run_record record;
    if (!hr_run_record_load(&record, config->run, err))
        return false;
    evaluator->identity = record.identity;
    if (config->eval_every && !(evaluator->settings = hr_scores_settings(config)))
        return hr_no_memory(err);
    json_t *lines = NULL;
    hr_steps kept = {0};
    bool ok =
        hr_scores_load(config->run, &lines, err) && hr_checkpoint_list(config->run, &kept, err);
    if (ok && (config->eval_every || json_array_size(lines))) {
        revise(evaluator, lines, kept.count ? step : HR_NO_STEP, &kept);
        evaluator->best = json_incref(hr_scores_best(lines, &kept));
        ok = hr_scores_save(config->run, lines, err) && find_work(evaluator, lines, &kept, err);
        evaluator->has_history = json_array_size(lines) || evaluator->waiting.count;
    }
    hr_steps_free(&kept);
    json_decref(lines);
    return ok;
}

// Gives the line, or NULL. A full disk is for the learner to report, which will meet it too.
static json_t *write_line(hr_evaluator *evaluator, int64_t step, json_t *result) {
    json_t *line = hr_score_line(step, evaluator->settings, result);
    hr_error err;
    pthread_mutex_lock(&evaluator->file_lock);
    bool ok = (line || hr_no_memory(&err)) && hr_scores_append(evaluator->config->run, line, &err);
    pthread_mutex_unlock(&evaluator->file_lock);
    if (ok)
        return line;
    hr_log("the evaluation of step %" PRId64 " is not recorded: %s", step, err.message);
    json_decref(line);
    return NULL;
}

static void write_error(hr_evaluator *evaluator, int64_t step, const char *message) {
    json_t *result = json_pack("{s:o}", "error", hr_json_text(message, strlen(message)));
    json_decref(write_line(evaluator, step, result));
    json_decref(result);
}

static void log_curves(const json_t *result) {
    hr_buf lines = {0};
    hr_curves_describe(&lines, result, 2);
    for (const char *line = hr_buf_text(&lines); (line = strchr(line, '\n'));) {
        line++;
        hr_log("%.*s", (int)strcspn(line, "\n"), line);
    }
    hr_buf_free(&lines);
}

// The line is on disk before the former best may go.
static bool take_result(hr_evaluator *evaluator, int64_t step, json_t *result, hr_error *err) {
    json_t *line = write_line(evaluator, step, result);
    hr_events_add(evaluator->events, "eval", step, result);
    pthread_mutex_lock(&evaluator->lock);
    bool ok = !line || hr_steps_add(&evaluator->scored, step, err);
    bool leads = line && hr_score_beats(line, evaluator->best);
    bool overtakes = leads && evaluator->best && !hr_score_is_outdated(evaluator->best);
    if (line)
        hr_steps_remove(&evaluator->rivals, step);
    if (leads) {
        json_decref(evaluator->best);
        evaluator->best = json_incref(line);
    }
    pthread_mutex_unlock(&evaluator->lock);
    hr_buf words = {0};
    hr_score_describe(&words, result);
    hr_log("eval of step %" PRId64 ": %s%s", step, hr_buf_text(&words),
           overtakes ? "  (best so far)" : "");
    log_curves(result);
    hr_buf_free(&words);
    json_decref(line);
    return ok;
}

hr_team *hr_evaluator_borrow_team(hr_evaluator *evaluator) {
    pthread_mutex_lock(&evaluator->team_lock);
    return evaluator->team;
}

void hr_evaluator_return_team(hr_evaluator *evaluator) {
    pthread_mutex_unlock(&evaluator->team_lock);
}

// Sets *settled unless it was stopped.
static bool evaluate(hr_evaluator *evaluator, int64_t step, bool *settled, hr_error *err) {
    const hr_run_config *config = evaluator->config;
    hr_trained trained = {.identity = evaluator->identity, .step = step};
    hr_evaluation evaluation = {&trained, hr_evaluator_borrow_team(evaluator), evaluator->stop};
    json_t *result = NULL;
    hr_error failure;
    double start = hr_now();
    bool ran = hr_checkpoint_weights(config->run, step, &trained.weights, &failure) &&
               config->task->evaluate(config, &evaluation, &result, &failure);
    hr_evaluator_return_team(evaluator);
    *settled = (ran && result) || !atomic_load(evaluator->stop);
    bool ok = true;
    if (ran && result) {
        hr_json_set_float(result, "eval_s", hr_now() - start);
        ok = take_result(evaluator, step, result, err);
    } else if (!ran && *settled) {
        hr_log("the evaluation of step %" PRId64 " failed, and training goes on: %s", step,
               failure.message);
        write_error(evaluator, step, failure.message);
    }
    json_decref(result);
    return ok;
}

static bool evaluate_waiting(void *context, hr_error *err) {
    hr_evaluator *evaluator = context;
    while (!atomic_load(evaluator->stop)) {
        pthread_mutex_lock(&evaluator->lock);
        int64_t step = evaluator->in_progress =
            evaluator->waiting.count ? evaluator->waiting.items[0] : HR_NO_STEP;
        pthread_mutex_unlock(&evaluator->lock);
        if (step == HR_NO_STEP)
            return true;
        bool settled;
        if (!evaluate(evaluator, step, &settled, err))
            return false;
        if (!settled)
            return true;
        pthread_mutex_lock(&evaluator->lock);
        hr_steps_remove(&evaluator->waiting, step);
        pthread_mutex_unlock(&evaluator->lock);
        hr_chore_ask(evaluator->after_each);
    }
    return true;
}

bool hr_evaluator_start(hr_evaluator *evaluator, hr_error *err) {
    if (evaluator->config->eval_every &&
        !hr_chore_start(&evaluator->chore, evaluate_waiting, evaluator, err))
        return false;
    hr_chore_ask(&evaluator->chore);
    return true;
}

void hr_evaluator_close(hr_evaluator *evaluator) {
    hr_chore_close(&evaluator->chore);
    hr_steps_free(&evaluator->waiting);
    hr_steps_free(&evaluator->scored);
    hr_steps_free(&evaluator->rivals);
    json_decref(evaluator->identity);
    json_decref(evaluator->settings);
    json_decref(evaluator->best);
}

bool hr_evaluator_add(hr_evaluator *evaluator, int64_t step, hr_error *err) {
    pthread_mutex_lock(&evaluator->lock);
    bool ok =
        hr_steps_has(&evaluator->scored, step) || hr_steps_add(&evaluator->waiting, step, err);
    bool warn = !evaluator->warned_of_delay &&
                evaluator->waiting.count >= BACKLOG_WORTH_A_WARNING + evaluator->rivals.count;
    evaluator->warned_of_delay |= warn;
    pthread_mutex_unlock(&evaluator->lock);
    if (warn)
        hr_log("evaluations are falling behind, and the run will wait for them at its end; raise "
               "eval.every or lower eval.episodes");
    hr_chore_ask(&evaluator->chore);
    return ok;
}

size_t hr_evaluator_backlog(hr_evaluator *evaluator) {
    pthread_mutex_lock(&evaluator->lock);
    size_t count = evaluator->waiting.count;
    pthread_mutex_unlock(&evaluator->lock);
    return count;
}

bool hr_evaluator_finish(hr_evaluator *evaluator, hr_error *err) {
    if (!hr_chore_wait(&evaluator->chore, err))
        return false;
    size_t left = hr_evaluator_backlog(evaluator);
    if (left)
        hr_log("%zu %s left for the next start", left,
               left == 1 ? "evaluation is" : "evaluations are");
    if (evaluator->best && evaluator->config->eval_every) {
        hr_buf words = {0};
        hr_score_describe(&words, evaluator->best);
        hr_log("--checkpoint best is step %" PRId64 ": %s", hr_score_step(evaluator->best),
               hr_buf_text(&words));
        hr_buf_free(&words);
    }
    return true;
}

static bool may_be_best(const hr_evaluator *evaluator, int64_t step) {
    return step == hr_score_step(evaluator->best) || hr_steps_has(&evaluator->rivals, step);
}

hr_hold hr_evaluator_hold(hr_evaluator *evaluator, int64_t step) {
    pthread_mutex_lock(&evaluator->lock);
    hr_hold hold = may_be_best(evaluator, step)              ? HR_HOLD_BEST
                   : hr_steps_has(&evaluator->waiting, step) ? HR_HOLD_WAITING
                                                             : HR_HOLD_NONE;
    pthread_mutex_unlock(&evaluator->lock);
    return hold;
}

bool hr_evaluator_skip(hr_evaluator *evaluator, int64_t step) {
    pthread_mutex_lock(&evaluator->lock);
    bool skipped = step != evaluator->in_progress && !may_be_best(evaluator, step) &&
                   hr_steps_remove(&evaluator->waiting, step);
    pthread_mutex_unlock(&evaluator->lock);
    if (skipped) {
        hr_log("the evaluation of step %" PRId64 " is skipped: learn.max_disk has no room for its "
               "checkpoint to wait",
               step);
        write_error(evaluator, step, "skipped to keep within learn.max_disk");
    }
    return skipped;
}
