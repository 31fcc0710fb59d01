#include "task/agent/objective.h"

#include <math.h>

// Unlike fmin and fmax, this lets a NaN through to the gradient, where the optimizer looks for it.
static double clamp(double value, double low, double high) {
    return value < low ? low : value > high ? high : value;
}

static double importance_weight(const hr_method *method, const hr_token_view *token, bool *capped) {
    if (method->importance == HR_IMPORTANCE_OFF)
        return 1;
    double ratio = exp(token->old - token->recorded);
    *capped = ratio < method->importance_min || ratio > method->importance_max;
    return *capped && method->importance == HR_IMPORTANCE_MASK
               ? 0
               : clamp(ratio, method->importance_min, method->importance_max);
}

// An episode's ratio takes its value from all the tokens and its gradient from this one, so each
// token keeps its own importance weight, and a first update needs no token but the one at hand.
hr_token_loss hr_policy_objective(const hr_method *method, const hr_token_view *token) {
    hr_token_loss out = {0};
    out.weight = importance_weight(method, token, &out.capped);
    double ratio = exp(token->log_ratio), gain = out.weight * token->advantage;
    double low = 1 - method->clip_low, high = 1 + method->clip_high;
    if (method->clip == HR_CLIP_WEIGHT) {
        out.clipped = ratio > high;
        out.slope = -gain * clamp(ratio, 0, high);
        out.loss = out.slope * token->now;
    } else {
        out.clipped =
            (token->advantage > 0 && ratio > high) || (token->advantage < 0 && ratio < low);
        out.loss = -gain * (out.clipped ? clamp(ratio, low, high) : ratio);
        out.slope = out.clipped ? 0 : out.loss;
    }
    if (method->kl_coef > 0) {
        double gap = token->reference - token->now, excess = expm1(gap);
        out.kl = excess - gap;
        out.loss += method->kl_coef * out.kl;
        out.slope -= method->kl_coef * excess;
    }
    return out;
}

hr_value_loss hr_value_objective(const hr_method *method, double value, double old, double goal) {
    double error = value - goal;
    double clipped = clamp(value, old - method->value_clip, old + method->value_clip) - goal;
    if (fabs(clipped) > fabs(error))
        return (hr_value_loss){clipped * clipped / 2, 0};
    return (hr_value_loss){error * error / 2, error};
}
