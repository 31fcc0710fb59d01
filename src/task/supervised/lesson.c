#include "task/supervised/objective.h"

#include <inttypes.h>
#include <stdlib.h>

hr_trainee_needs hr_supervised_needs(const hr_run_config *config) {
    const hr_objective *objective = hr_objective_of(config);
    hr_trainee_needs needs = {
        .base = hr_quant_type(hr_lm_settings_of(config)->rollout_quant, HR_AS_STORED),
        .sequences = objective->form == HR_PAIR ? 2 : 1};
    if (objective->need)
        objective->need(config, &needs);
    return needs;
}

bool hr_supervised_open_model(hr_model **out, const hr_run_config *config, bool lora,
                              hr_error *err) {
    const hr_lm_settings *settings = hr_lm_settings_of(config);
    hr_type type = hr_quant_type(settings->learn_quant, hr_supervised_needs(config).base);
    return hr_lm_open(out, config, lora ? type : HR_F32, lora, err);
}

bool hr_lesson_add(hr_lesson *lesson, const hr_episode_group *group, hr_error *err) {
    if (!hr_grow(&lesson->sequences, &lesson->capacity, lesson->count + group->count,
                 sizeof *lesson->sequences))
        return hr_no_memory(err);
    const hr_model *model = lesson->trainee->model, *frozen = lesson->trainee->frozen.model;
    const hr_lm_config *own = &model->config, *other = frozen ? &frozen->config : own;
    int context = hr_min(own->context, other->context), vocab = hr_min(own->vocab, other->vocab);
    bool cut = false, fits = true;
    for (size_t i = 0; i < group->count; i++) {
        const hr_trace *trace = &group->episodes[i].trace;
        fits &= trace->length <= (size_t)context;
        for (size_t j = 0; j < trace->length; j++) {
            fits &= trace->tokens[j] < vocab;
            lesson->sums.trained_tokens += j > 0 && trace->mask[j];
        }
        cut |= group->episodes[i].cut;
        lesson->sums.tokens += (int64_t)trace->length;
        lesson->sequences[lesson->count] = (hr_packed_sequence){.tokens = trace->tokens,
                                                                .mask = trace->mask,
                                                                .length = (int)trace->length,
                                                                .temperature = 1,
                                                                .group = group->id,
                                                                .index = (int32_t)lesson->count};
        lesson->count++;
    }
    lesson->sums.rows++;
    lesson->sums.cut_rows += cut;
    return fits || hr_reject(err,
                             "group %" PRId64 " does not fit a vocabulary of %d and a context of "
                             "%d tokens; `headrace episodes` names its row",
                             group->id, vocab, context);
}

// Rows stored before rollout.max_length was lowered may not fit the planned bucket.
static bool fit_bucket(hr_lesson *lesson, const hr_objective *objective, hr_error *err) {
    int rows = 0;
    for (size_t i = 0; i < lesson->count; i++)
        rows = hr_max(rows, lesson->sequences[i].length * (objective->form == HR_PAIR ? 2 : 1));
    return rows <= lesson->trainee->plan.rows ||
           hr_trainee_open_passes(lesson->trainee, rows, HR_PASS_TRAIN_RECOMPUTE, err);
}

bool hr_lesson_run(hr_lesson *lesson, float *gradient, hr_error *err) {
    const hr_objective *objective = hr_objective_of(lesson->trainee->config);
    lesson->training = gradient != NULL;
    if (!fit_bucket(lesson, objective, err))
        return false;
    hr_pass_set_gradient(lesson->trainee->pass, gradient);
    bool ok = objective->run(lesson, err);
    lesson->count = 0;
    return ok;
}

void hr_lesson_add_other_ranks(hr_lesson *lesson) {
    hr_lesson_sums *sums = &lesson->sums;
    double computed = (double)sums->computed_tokens, correct = (double)sums->correct;
    double *parts[] = {
        &sums->loss, &sums->cross_entropy, &sums->chosen_reward, &sums->rejected_reward, &computed,
        &correct};
    hr_comm_sum_each(lesson->trainee->deal.comm, parts, HR_COUNT(parts));
    sums->computed_tokens = (int64_t)computed;
    sums->correct = (int64_t)correct;
}

void hr_lesson_report(const hr_lesson *lesson, json_t *metrics) {
    const hr_lesson_sums *sums = &lesson->sums;
    hr_objective_of(lesson->trainee->config)->report(lesson, metrics);
    json_object_set_new(metrics, "tokens", json_integer(sums->tokens));
    json_object_set_new(metrics, "trained_tokens", json_integer(sums->trained_tokens));
    json_object_set_new(metrics, "computed_tokens", json_integer(sums->computed_tokens));
    json_object_set_new(metrics, "cut_rows", json_integer(sums->cut_rows));
}

void hr_lesson_free(hr_lesson *lesson) {
    free(lesson->sequences);
    hr_buf_free(&lesson->scratch);
}

void *hr_lesson_scratch(hr_lesson *lesson, size_t count, size_t item_size) {
    hr_buf_truncate(&lesson->scratch, 0);
    char *room = hr_buf_extend(&lesson->scratch, count * item_size);
    return room ? memset(room, 0, count * item_size) : NULL;
}

bool hr_lesson_batches(hr_lesson *lesson, hr_batch_score *score, hr_error *err) {
    hr_trainee *trainee = lesson->trainee;
    hr_packer *packer = &trainee->packer;
    trainee->deal.pairs = hr_objective_of(trainee->config)->form == HR_PAIR;
    if (!hr_deal_start(&trainee->deal, packer, lesson->sequences, lesson->count, err))
        return false;
    while (trainee->deal.left > 0) {
        if (!hr_deal_next(&trainee->deal, packer, err))
            return false;
        lesson->sums.computed_tokens += packer->batch.rows;
        hr_pass_forward(trainee->pass, &packer->batch);
        if (trainee->frozen.pass)
            hr_pass_forward(trainee->frozen.pass, &packer->batch);
        if (!score(lesson, err))
            return false;
        if (lesson->training)
            hr_pass_backward(trainee->pass);
    }
    return true;
}

void hr_set_mean(json_t *metrics, const char *key, double sum, int64_t count) {
    hr_json_set_float(metrics, key, sum / (double)count);
}
