// The task's own loss on held-out rows.
#include "base/log.h"
#include "task/common/held_out.h"
#include "task/common/origin.h"
#include "task/supervised/feed.h"
#include "task/supervised/objective.h"

#include <inttypes.h>
#include <stdio.h>

// Rows are scored together until they have this many tokens, and the stop is heeded in between.
enum { DEFAULT_ROWS = 1000, TOKENS_AT_ONCE = 768, ROWS_AT_ONCE = 64 };

typedef struct {
    hr_trainee scorer;
    int batch_rows;
    hr_lesson lesson;
    hr_feed feed;
    // Copies of the rows that wait to be scored.
    hr_episode_group groups[ROWS_AT_ONCE];
    size_t waiting;
    int64_t scored_tokens;
    hr_buf record;
} examiner;

static size_t scoring_bytes(const examiner *self, const hr_model *model) {
    hr_pass_plan plan = {.mode = HR_PASS_INFER,
                         .rows = self->batch_rows,
                         .context = self->batch_rows,
                         .logit_rows = hr_min(self->batch_rows, 256),
                         .rank = (int)hr_lm_settings_of(self->scorer.config)->lora_rank};
    return hr_model_own_bytes(model) +
           hr_pass_bytes(model, &plan, hr_team_threads(self->scorer.team));
}

// A run's own records tell what it began from, so that `eval` needs no override of `adapter`.
static bool lay_out_origin(hr_trainee *scorer, const hr_trained *trained, hr_error *err) {
    hr_frozen *frozen = &scorer->frozen;
    const hr_lm_settings *settings = hr_lm_settings_of(scorer->config);
    if (trained)
        return !hr_origin_is_kept(scorer->config) ||
               hr_lm_recorded_adapter(&frozen->adapter, frozen->model, trained, err);
    return !settings->adapter ||
           hr_lm_adapter(&frozen->adapter, scorer->config, frozen->model, err);
}

static bool open_frozen(hr_trainee *scorer, const hr_trainee_needs *needs,
                        const hr_trained *trained, hr_error *err) {
    hr_frozen *frozen = &scorer->frozen;
    if (needs->teacher)
        return hr_model_open_shared(&frozen->model, needs->teacher, needs->teacher_type, err);
    if (!needs->reference)
        return true;
    // As in training, where `quant` applies only to the base under LoRA.
    if (trained && !hr_trained_has_adapter(trained))
        return hr_model_open_shared(&frozen->model, hr_lm_settings_of(scorer->config)->model,
                                    HR_AS_STORED, err);
    return hr_supervised_open_model(&frozen->model, scorer->config, true, err) &&
           lay_out_origin(scorer, trained, err);
}

static bool load_frozen(hr_trainee *scorer, hr_error *err) {
    hr_frozen *frozen = &scorer->frozen;
    return (!frozen->model || hr_model_load(frozen->model, scorer->team, err)) &&
           (!frozen->adapter ||
            (hr_weights_allocate(&frozen->adapter->weights, err) &&
             hr_origin_read(frozen->adapter, scorer->config, scorer->team, err)));
}

static bool open_models(examiner *self, const hr_run_config *config, bool lora,
                        const hr_evaluation *evaluation, size_t *bytes, hr_error *err) {
    hr_trainee *scorer = &self->scorer;
    *scorer = (hr_trainee){.config = config, .team = evaluation->team};
    self->lesson.trainee = scorer;
    hr_trainee_needs needs = hr_supervised_needs(config);
    if (!hr_supervised_open_model(&scorer->model, config, lora, err) ||
        !hr_lm_max_length(hr_lm_settings_of(config), scorer->model, &scorer->max_length, err))
        return false;
    self->batch_rows = hr_max(TOKENS_AT_ONCE, needs.sequences * scorer->max_length);
    *bytes = scoring_bytes(self, scorer->model);
    if (!open_frozen(scorer, &needs, evaluation->trained, err))
        return false;
    *bytes += scorer->frozen.model ? scoring_bytes(self, scorer->frozen.model) : 0;
    const hr_objective *objective = hr_objective_of(config);
    return !objective->check || objective->check(scorer, err);
}

static bool load_models(examiner *self, const hr_trained *trained, hr_error *err) {
    hr_trainee *scorer = &self->scorer;
    return (trained
                ? hr_lm_load_trained(scorer->model, &scorer->adapter, trained, scorer->team, err)
                : hr_model_load(scorer->model, scorer->team, err)) &&
           load_frozen(scorer, err) &&
           hr_trainee_open_passes(scorer, self->batch_rows, HR_PASS_INFER, err);
}

static void forget_waiting(examiner *self) {
    while (self->waiting > 0)
        hr_episode_group_free(&self->groups[--self->waiting]);
}

static void close_examiner(examiner *self) {
    forget_waiting(self);
    hr_buf_free(&self->record);
    hr_feed_close(&self->feed);
    hr_lesson_free(&self->lesson);
    hr_trainee_close(&self->scorer);
}

static bool add_row(examiner *self, int64_t index, hr_error *err) {
    if (!hr_feed_read(&self->feed, index, err))
        return false;
    if (self->feed.group.episodes[0].failed)
        return true;
    hr_episode_group *copy = &self->groups[self->waiting++];
    hr_buf_truncate(&self->record, 0);
    return hr_episode_group_encode(&self->feed.group, &self->record, err) &&
           hr_episode_group_decode(copy, self->record.data, self->record.size, err) &&
           hr_lesson_add(&self->lesson, copy, err);
}

static bool score_waiting(examiner *self, hr_error *err) {
    hr_team_enter(self->scorer.team);
    bool ok = hr_lesson_run(&self->lesson, NULL, err);
    hr_team_leave(self->scorer.team);
    forget_waiting(self);
    self->scored_tokens = self->lesson.sums.tokens;
    return ok;
}

static bool score_rows(examiner *self, const hr_evaluation *evaluation, hr_error *err) {
    int64_t asked = hr_lm_settings_of(self->scorer.config)->eval_episodes;
    int64_t held = (int64_t)self->feed.source.count, total = asked ? asked : DEFAULT_ROWS;
    if (!asked && held > total && !evaluation->stop)
        hr_log("scoring %" PRId64 " of %" PRId64 " rows; eval.episodes sets how many", total, held);
    total = held < total ? held : total;
    bool ok = true;
    for (int64_t i = 0; ok && i < total && !hr_evaluation_is_stopped(evaluation); i++) {
        ok = add_row(self, i, err);
        if (ok && (i + 1 == total || self->waiting == ROWS_AT_ONCE ||
                   self->lesson.sums.tokens - self->scored_tokens >= TOKENS_AT_ONCE))
            ok = score_waiting(self, err);
        char line[80];
        snprintf(line, sizeof line, "%" PRId64 "/%" PRId64 " rows", i + 1, total);
        if (!evaluation->stop)
            hr_log_status(ok && i + 1 < total ? line : "");
    }
    return ok;
}

static bool conclude(const examiner *self, const hr_evaluation *evaluation, json_t **result,
                     hr_error *err) {
    const hr_row_counts *counts = &self->feed.counts;
    const hr_lesson_sums *sums = &self->lesson.sums;
    // In training, the start has told of them.
    if ((!evaluation->stop || sums->rows == 0) && !hr_feed_report(&self->feed, err))
        return false;
    *result = json_pack("{sI sn sn sI}", "episodes", (json_int_t)sums->rows, "reward_mean",
                        "success_rate", "skipped_rows", (json_int_t)(counts->rows - sums->rows));
    if (!*result)
        return hr_no_memory(err);
    hr_lesson_report(&self->lesson, *result);
    hr_set_mean(*result, "cut_share", (double)sums->cut_rows, sums->rows);
    return true;
}

bool hr_supervised_plan_evaluation(const hr_run_config *config, hr_team *team, size_t *bytes,
                                   hr_error *err) {
    examiner self = {0};
    hr_warn_of_trained_rows_on_resume(config);
    bool ok = open_models(&self, config, hr_lm_settings_of(config)->lora,
                          &(hr_evaluation){.team = team}, bytes, err);
    close_examiner(&self);
    return ok;
}

bool hr_supervised_evaluate(const hr_run_config *config, const hr_evaluation *evaluation,
                            json_t **result, hr_error *err) {
    const hr_trained *trained = evaluation->trained;
    examiner self = {0};
    size_t bytes;
    *result = NULL;
    if (trained && !evaluation->stop)
        hr_warn_of_trained_rows(config);
    bool ok = open_models(&self, config, !trained || hr_trained_has_adapter(trained), evaluation,
                          &bytes, err) &&
              (evaluation->stop || bytes <= hr_memory_available() ||
               hr_fail(err,
                       "this needs %.1f GiB of memory, more than is free; lower "
                       "rollout.max_length",
                       hr_gibibytes(bytes))) &&
              hr_feed_open(&self.feed, config, self.scorer.model, HR_SPLIT_EVAL, err) &&
              load_models(&self, trained, err) && score_rows(&self, evaluation, err) &&
              (hr_evaluation_is_stopped(evaluation) || conclude(&self, evaluation, result, err));
    close_examiner(&self);
    return ok;
}
