// The likeliest tokens of a row of logits: sampling among them, and listing them.
// Nothing is sorted or allocated.
#ifndef HR_NN_LIKELIEST_H
#define HR_NN_LIKELIEST_H

#include <stdint.h>

// Top-k comes first, and top-p is a share of what it leaves. A token as likely as the last one
// kept is kept too. 0 is no limit, and so is a top_p of 1.
typedef struct {
    int top_k;
    double top_p;
} hr_cutoff;

// From a user's values, where a top_p of 0 asks for the likeliest token alone.
static inline hr_cutoff hr_cutoff_of(int top_k, double top_p) {
    return (hr_cutoff){top_p > 0 ? top_k : 1, top_p};
}

// hr_sample among the tokens that the cutoff keeps, and the very same without one.
// *logprob is that in the whole distribution.
int32_t hr_sample_likeliest(const float *logits, int count, float temperature, hr_cutoff cutoff,
                            double uniform, float *logprob);

typedef struct {
    int32_t token;
    float logprob;
} hr_scored_token;

// Fills `out` with `wanted` tokens, from 1 to `count`: the likeliest first, then by id.
// Log-probabilities are those of hr_sample, which must have accepted the logits.
void hr_list_likeliest(const float *logits, int count, float temperature, hr_scored_token *out,
                       int wanted);

#endif
