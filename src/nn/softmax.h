// What is done with a row of logits: scoring, sampling, and the gradient of a log-probability.
// All use softmax(logits / temperature), summed the same way, so they agree to the last bit.
#ifndef HR_NN_SOFTMAX_H
#define HR_NN_SOFTMAX_H

#include <stdint.h>

typedef struct {
    float top, scale; // the largest logit, and 1 / temperature
    double sum;       // of exp((logit - top) * scale); not finite if the logits are not
} hr_softmax;

// Also writes the terms of the sum to `terms`, which may be `logits` itself, or NULL.
hr_softmax hr_softmax_of(const float *logits, int count, float temperature, float *terms);
float hr_softmax_logprob(hr_softmax softmax, float logit);

// hr_softmax_of, which also finds the entropy of the distribution, in nats.
hr_softmax hr_softmax_with_entropy(const float *logits, int count, float temperature, float *terms,
                                   float *entropy);
// Replaces the logits by the gradient of entropy_slope * entropy - slope * log(sum). A token's
// log-probability adds its slope times `scale` to its own place.
void hr_softmax_backward(hr_softmax softmax, float *logits, int count, float slope, float entropy,
                         float entropy_slope);

// Draws with `uniform`, in [0, 1). Temperature 0 takes the largest logit, and reports its
// log-probability at temperature 1. Gives -1 if the logits are not finite.
int32_t hr_sample(const float *logits, int count, float temperature, double uniform,
                  float *logprob);

#endif
