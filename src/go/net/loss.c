// Each function returns a loss, and replaces its logits with that loss's gradient times `scale`.
#include "go/net/loss.h"

#include <math.h>

static float cross_entropy(float *logits, const float *target, int moves, float scale) {
    float top = hr_kernels.max(logits, moves), mass = 0, agreement = 0;
    for (int move = 0; move < moves; move++) {
        mass += target[move];
        agreement += target[move] * (logits[move] - top);
    }
    float sum = hr_kernels.exp_sum(logits, logits, moves, top, 1), share = mass / sum;
    for (int move = 0; move < moves; move++)
        logits[move] = scale * (share * logits[move] - target[move]);
    return mass * logf(sum) - agreement;
}

// The cross-entropy of an event whose chance is (1 + tanh(logit)) / 2. Unlike the squared error,
// its gradient does not fade where the network is sure and wrong.
static float two_sided_entropy(float *logit, float target, float scale) {
    float x = *logit, odds = expf(-2 * fabsf(x));
    *logit = scale * (copysignf((1 - odds) / (1 + odds), x) - target);
    return fabsf(x) - target * x + logf(1 + odds);
}

static float squared_error(float *logit, float target, float scale) {
    float value = tanhf(*logit), error = value - target;
    *logit = scale * 2 * error * (1 - value * value);
    return error * error;
}

static float huber(float *logit, float target, float scale) {
    float error = *logit - target, slope = error > 1 ? 1 : error < -1 ? -1 : error;
    *logit = scale * slope;
    return slope * (error - slope / 2);
}

static float policy_loss(float *logits, const float *target, int moves, float weight,
                         double scale) {
    if (weight != 0)
        return weight * cross_entropy(logits, target, moves, (float)scale * weight);
    memset(logits, 0, moves * sizeof *logits);
    return 0;
}

static void area_losses(int size, const hr_go_sample *sample, const hr_go_losses *scales,
                        hr_go_logits *logits, hr_go_losses *sums) {
    int points = size * size;
    float weight = sample->area_weight, share = weight / (float)points, sum = 0;
    if (weight == 0) {
        logits->lead = 0;
        memset(logits->ownership, 0, points * sizeof(float));
        return;
    }
    sums->lead += weight * huber(&logits->lead, sample->lead / hr_go_lead_unit(size),
                                 (float)scales->lead * weight);
    for (int point = 0; point < points; point++)
        sum += two_sided_entropy(&logits->ownership[point], sample->ownership[point],
                                 (float)scales->ownership * share);
    sums->ownership += share * sum;
}

void hr_go_loss(const hr_go_shape *shape, const hr_go_sample *sample, const hr_go_losses *scales,
                hr_go_logits *logits, hr_go_losses *sums) {
    int moves = shape->size * shape->size + 1;
    bool fast = shape->architecture == HR_GO_FAST;
    sums->policy +=
        policy_loss(logits->policy, sample->policy, moves, sample->policy_weight, scales->policy);
    float weight = sample->value_weight;
    if (weight != 0)
        sums->value += weight * (fast ? two_sided_entropy : squared_error)(
                                    &logits->value, sample->value, (float)scales->value * weight);
    else
        logits->value = 0;
    if (!fast)
        return;
    sums->reply +=
        policy_loss(logits->reply, sample->reply, moves, sample->reply_weight, scales->reply);
    area_losses(shape->size, sample, scales, logits, sums);
}
