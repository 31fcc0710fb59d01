#include "nn/softmax.h"

#include "base/memory.h"
#include "kernel/kernel.h"

#include <float.h>
#include <math.h>

// Terms are summed in floats within a piece, and pieces in doubles.
enum { PIECE = 512 };

static float piece_terms(hr_softmax softmax, float *out, const float *logits, int first,
                         int count) {
    return hr_kernels.exp_sum(out, logits + first, hr_min(PIECE, count - first), softmax.top,
                              softmax.scale);
}

static hr_softmax begin(const float *logits, int count, float temperature) {
    return (hr_softmax){hr_kernels.max(logits, count), fminf(1 / temperature, FLT_MAX), 0};
}

hr_softmax hr_softmax_of(const float *logits, int count, float temperature, float *terms) {
    hr_softmax softmax = begin(logits, count, temperature);
    float piece[PIECE];
    for (int first = 0; first < count; first += PIECE)
        softmax.sum += piece_terms(softmax, terms ? terms + first : piece, logits, first, count);
    return softmax;
}

float hr_softmax_logprob(hr_softmax softmax, float logit) {
    return (float)((logit - softmax.top) * softmax.scale - log(softmax.sum));
}

// The entropy is log(sum) plus the mean distance below the top. Neither is negative, so nothing
// cancels, however large the logits are.
hr_softmax hr_softmax_with_entropy(const float *logits, int count, float temperature, float *terms,
                                   float *entropy) {
    hr_softmax softmax = begin(logits, count, temperature);
    float piece[PIECE], below[PIECE];
    double distance = 0;
    for (int first = 0; first < count; first += PIECE) {
        int size = hr_min(PIECE, count - first);
        float *out = terms ? terms + first : piece;
        for (int i = 0; i < size; i++)
            below[i] = softmax.top - logits[first + i];
        softmax.sum += piece_terms(softmax, out, logits, first, count);
        distance += hr_kernels.dot(out, below, size);
    }
    *entropy = (float)(log(softmax.sum) + distance * softmax.scale / softmax.sum);
    return softmax;
}

// d entropy / d logit = -p * (log p + entropy) * scale
void hr_softmax_backward(hr_softmax softmax, float *logits, int count, float slope, float entropy,
                         float entropy_slope) {
    double factor = -softmax.scale / softmax.sum;
    float at_top = (float)(factor * (slope + entropy_slope * (entropy - log(softmax.sum))));
    float rise = (float)(factor * entropy_slope * softmax.scale);
    float terms[PIECE];
    for (int first = 0; first < count; first += PIECE) {
        piece_terms(softmax, terms, logits, first, count);
        for (int i = 0, size = hr_min(PIECE, count - first); i < size; i++)
            logits[first + i] = terms[i] * (at_top + rise * (logits[first + i] - softmax.top));
    }
}

static int32_t first_largest(const float *logits, hr_softmax softmax) {
    int32_t token = 0;
    while (logits[token] != softmax.top)
        token++;
    return token;
}

static int32_t draw(const float *logits, int count, hr_softmax softmax, double uniform) {
    double left = uniform * softmax.sum;
    float terms[PIECE];
    for (int first = 0; first < count; first += PIECE) {
        float sum = piece_terms(softmax, terms, logits, first, count);
        if (left >= sum) {
            left -= sum;
            continue;
        }
        // Rounding may leave a little over; the last term that is not zero takes it.
        int32_t token = first;
        for (int i = 0; i < hr_min(PIECE, count - first) && left >= 0; i++) {
            token = terms[i] > 0 ? first + i : token;
            left -= terms[i];
        }
        return token;
    }
    return first_largest(logits, softmax);
}

int32_t hr_sample(const float *logits, int count, float temperature, double uniform,
                  float *logprob) {
    hr_softmax softmax = hr_softmax_of(logits, count, temperature > 0 ? temperature : 1, NULL);
    if (!isfinite(softmax.sum))
        return -1;
    int32_t token =
        temperature > 0 ? draw(logits, count, softmax, uniform) : first_largest(logits, softmax);
    *logprob = hr_softmax_logprob(softmax, logits[token]);
    return token;
}
