// DPO and ORPO. A pair's slope depends on both its sequences, so they share a batch, and with it
// the rows of their prompt.
#include "task/supervised/objective.h"

#include <math.h>

// Odds are infinite at a probability of 1.
static const double highest_logprob = -1e-7;

// Sums over the trained tokens of a sequence.
typedef struct {
    double logprob, reference;
    int tokens;
    float slope;
} answer;

static const hr_supervised_settings *settings_of(const hr_lesson *lesson) {
    return hr_supervised_settings_of(lesson->trainee->config);
}

static answer *answers_of(const hr_lesson *lesson) {
    return (answer *)lesson->scratch.data;
}

static double minus_log_sigmoid(double x) {
    return fmax(-x, 0) + log1p(exp(-fabs(x)));
}

static void judge(hr_lesson *lesson, answer pair[2]) {
    double beta = settings_of(lesson)->beta, rewards[2], scores[2], by_logprob[2];
    bool orpo = settings_of(lesson)->algorithm == HR_ORPO;
    for (int i = 0; i < 2; i++) {
        double mean = pair[i].logprob / pair[i].tokens;
        double rest = -expm1(mean > highest_logprob ? highest_logprob : mean);
        rewards[i] = beta * (orpo ? mean : pair[i].logprob - pair[i].reference);
        scores[i] = orpo ? mean - log(rest) : rewards[i];
        by_logprob[i] = orpo ? 1 / (rest * pair[i].tokens) : beta;
    }
    hr_lesson_sums *sums = &lesson->sums;
    double lead = scores[0] - scores[1], weight = orpo ? beta : 1;
    double by_lead = -weight / (1 + exp(lead)), by_imitation = orpo ? -1.0 / pair[0].tokens : 0;
    pair[0].slope = (float)((by_lead * by_logprob[0] + by_imitation) / (double)sums->rows);
    pair[1].slope = (float)(-by_lead * by_logprob[1] / (double)sums->rows);
    sums->loss += weight * minus_log_sigmoid(lead) + by_imitation * pair[0].logprob;
    sums->correct += rewards[0] > rewards[1];
    sums->chosen_reward += rewards[0];
    sums->rejected_reward += rewards[1];
}

static float token_slope(const void *context, const hr_target *target) {
    return answers_of(context)[target->sequence].slope;
}

static bool score_batch(hr_lesson *lesson, hr_error *err) {
    hr_trainee *trainee = lesson->trainee;
    hr_target *targets = trainee->packer.targets;
    size_t count = trainee->packer.target_count;
    answer *answers = answers_of(lesson);
    if (trainee->frozen.pass) {
        hr_pass_targets(trainee->frozen.pass, targets, count, NULL, NULL);
        for (size_t i = 0; i < count; i++)
            answers[targets[i].sequence].reference += targets[i].logprob;
    }
    hr_pass_targets(trainee->pass, targets, count, NULL, NULL);
    int32_t first = INT32_MAX, last = -1;
    for (size_t i = 0; i < count; i++) {
        answers[targets[i].sequence].logprob += targets[i].logprob;
        answers[targets[i].sequence].tokens++;
        first = hr_min(first, targets[i].sequence);
        last = hr_max(last, targets[i].sequence);
    }
    for (int32_t i = first / 2 * 2; i <= last; i += 2) {
        if (!answers[i].tokens || !answers[i + 1].tokens)
            return hr_fail(err, "the two answers of a pair are not in one batch");
        judge(lesson, &answers[i]);
    }
    if (lesson->training)
        hr_pass_targets(trainee->pass, targets, count, token_slope, lesson);
    return true;
}

static bool run(hr_lesson *lesson, hr_error *err) {
    return (hr_lesson_scratch(lesson, lesson->count, sizeof(answer)) || hr_no_memory(err)) &&
           hr_lesson_batches(lesson, score_batch, err);
}

static void need(const hr_run_config *config, hr_trainee_needs *needs) {
    needs->reference = hr_supervised_settings_of(config)->algorithm == HR_DPO;
}

static void report(const hr_lesson *lesson, json_t *metrics) {
    const hr_lesson_sums *sums = &lesson->sums;
    hr_set_mean(metrics, "loss", sums->loss, sums->rows);
    hr_set_mean(metrics, "accuracy", (double)sums->correct, sums->rows);
    hr_set_mean(metrics, "margin", sums->chosen_reward - sums->rejected_reward, sums->rows);
    hr_set_mean(metrics, "chosen_reward", sums->chosen_reward, sums->rows);
    hr_set_mean(metrics, "rejected_reward", sums->rejected_reward, sums->rows);
}

const hr_objective hr_preference = {.form = HR_PAIR, .need = need, .run = run, .report = report};
