#include "task/supervised/logits.h"

#include <math.h>

typedef struct {
    hr_position *positions;
    hr_position_loss *loss;
} chunk;

static void score_position(const void *context, int index) {
    const chunk *job = context;
    hr_position *position = &job->positions[index];
    hr_softmax softmax =
        hr_softmax_of(position->logits, position->lesson->trainee->model->config.vocab, 1, NULL);
    for (int i = 0; i < position->count; i++) {
        float logit = position->logits[position->targets[i].token];
        position->targets[i].logprob = hr_softmax_logprob(softmax, logit);
        position->correct += logit == softmax.top;
    }
    if (job->loss)
        job->loss(position);
}

static void score_chunk(hr_lesson *lesson, const chunk *job, const int32_t *rows, int count) {
    hr_trainee *trainee = lesson->trainee;
    hr_pass *teacher = trainee->frozen.pass;
    hr_view own = hr_pass_logits(trainee->pass, rows, count);
    hr_view taught = teacher ? hr_pass_logits(teacher, rows, count) : own;
    for (int i = 0; i < count; i++) {
        job->positions[i].logits = hr_row(own, i);
        job->positions[i].teacher = teacher ? hr_row(taught, i) : NULL;
    }
    hr_for_rows(trainee->team, count, trainee->model->config.vocab, score_position, job);
    if (lesson->training)
        hr_pass_logits_backward(trainee->pass, rows, count);
    for (const hr_position *position = job->positions; position < job->positions + count;
         position++) {
        lesson->sums.loss += position->loss;
        lesson->sums.correct += position->correct;
        for (int i = 0; i < position->count; i++)
            lesson->sums.cross_entropy -= position->targets[i].logprob;
    }
}

bool hr_lesson_positions(hr_lesson *lesson, hr_position_loss *loss, hr_error *err) {
    const hr_packer *packer = &lesson->trainee->packer;
    int most = lesson->trainee->plan.logit_rows;
    chunk job = {hr_lesson_scratch(lesson, most, sizeof(hr_position) + sizeof(int32_t)), loss};
    if (!job.positions)
        return hr_no_memory(err);
    int32_t *rows = (int32_t *)(job.positions + most);
    hr_target *next = packer->targets, *end = next + packer->target_count;
    while (next < end) {
        int count = 0;
        for (; count < most && next < end; count++) {
            hr_position *position = &job.positions[count];
            *position = (hr_position){.lesson = lesson, .targets = next};
            rows[count] = next->row;
            for (; next < end && next->row == rows[count]; next++)
                position->count++;
        }
        score_chunk(lesson, &job, rows, count);
    }
    return true;
}

void hr_report_predictions(const hr_lesson *lesson, json_t *metrics) {
    const hr_lesson_sums *sums = &lesson->sums;
    hr_set_mean(metrics, "perplexity", exp(sums->cross_entropy / (double)sums->trained_tokens), 1);
    if (!lesson->training)
        hr_set_mean(metrics, "accuracy", (double)sums->correct, sums->trained_tokens);
}
