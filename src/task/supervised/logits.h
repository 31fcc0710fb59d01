// For losses that need all the logits of a trained position, and not only its token's.
#ifndef HR_TASK_SUPERVISED_LOGITS_H
#define HR_TASK_SUPERVISED_LOGITS_H

#include "nn/softmax.h"
#include "task/supervised/objective.h"

// A row of the batch, from which one or more sequences predict a token.
typedef struct {
    const hr_lesson *lesson;
    float *logits;  // to be replaced by their gradient in training
    float *teacher; // NULL if there is none; may be overwritten
    hr_target *targets;
    int count;
    double loss; // to be filled in: the sum over its targets
    int correct;
} hr_position;

// Called from any thread.
typedef void hr_position_loss(hr_position *position);

// Goes through the batch's trained positions, a chunk of logits at a time. Adds to the sums the
// cross-entropy, the tokens that were the likeliest, and the loss, which may be NULL in scoring.
bool hr_lesson_positions(hr_lesson *lesson, hr_position_loss *loss, hr_error *err);

// The perplexity, and the share of tokens that were the likeliest.
void hr_report_predictions(const hr_lesson *lesson, json_t *metrics);

#endif
