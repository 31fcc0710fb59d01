// The cross-entropy of the trained tokens, as a mean over the whole step.
#include "task/supervised/logits.h"

static float token_slope(const void *context, const hr_target *target) {
    (void)target;
    return -1 / (float)((const hr_lesson *)context)->sums.trained_tokens;
}

static bool train_batch(hr_lesson *lesson, hr_error *err) {
    (void)err;
    const hr_packer *packer = &lesson->trainee->packer;
    hr_pass_targets(lesson->trainee->pass, packer->targets, packer->target_count, token_slope,
                    lesson);
    for (size_t i = 0; i < packer->target_count; i++)
        lesson->sums.cross_entropy -= packer->targets[i].logprob;
    return true;
}

static bool score_batch(hr_lesson *lesson, hr_error *err) {
    return hr_lesson_positions(lesson, NULL, err);
}

static bool run(hr_lesson *lesson, hr_error *err) {
    return hr_lesson_batches(lesson, lesson->training ? train_batch : score_batch, err);
}

static void report(const hr_lesson *lesson, json_t *metrics) {
    hr_set_mean(metrics, "loss", lesson->sums.cross_entropy, lesson->sums.trained_tokens);
    hr_report_predictions(lesson, metrics);
}

static void need_balance(const hr_run_config *config, hr_trainee_needs *needs) {
    (void)config;
    needs->balance = true;
}

const hr_objective hr_imitation = {.form = HR_ONE_SEQUENCE, .run = run, .report = report};
const hr_objective hr_pretraining = {
    .form = HR_PIECES, .need = need_balance, .run = run, .report = report};
