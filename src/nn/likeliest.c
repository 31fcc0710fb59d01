#include "nn/likeliest.h"

#include "base/memory.h"
#include "kernel/kernel.h"
#include "nn/softmax.h"

#include <math.h>

// Most pieces hold no likely token, and one vectorised maximum passes over them.
enum { PIECE = 128, DIGIT_BITS = 11 };

typedef struct {
    const float *logits;
    int count;
    hr_softmax softmax;
    uint32_t floor; // the rank of the least logit that is kept
} candidates;

// An integer in the order of the floats. Adding 0 makes -0 and 0 one value.
static uint32_t rank_of(float logit) {
    uint32_t bits = hr_bits_from_float(logit + 0.0F);
    return bits >> 31 ? ~bits : bits | 1U << 31;
}

// The length of the piece at `first`, or 0 if none of it is kept. `terms` may be NULL.
static int open_piece(const candidates *kept, int first, float *terms) {
    int length = hr_min(PIECE, kept->count - first);
    if (rank_of(hr_kernels.max(kept->logits + first, length)) < kept->floor)
        return 0;
    if (terms)
        hr_kernels.exp_sum(terms, kept->logits + first, length, kept->softmax.top,
                           kept->softmax.scale);
    return length;
}

// A radix selection: raises the floor as far as leaves `wanted` of the softmax's terms, or as
// many tokens, at or above it. Each pass settles a digit of its rank.
static void raise_floor(candidates *kept, bool by_terms, double wanted) {
    uint64_t settled = 0;
    for (int shift = 2 * DIGIT_BITS; shift >= 0; shift -= DIGIT_BITS) {
        double weights[1 << DIGIT_BITS] = {0};
        float terms[PIECE];
        for (int first = 0; first < kept->count; first += PIECE) {
            int length = open_piece(kept, first, by_terms ? terms : NULL);
            for (int i = 0; i < length; i++) {
                uint32_t rank = rank_of(kept->logits[first + i]);
                if (rank >= kept->floor && (rank - settled) >> shift < 1 << DIGIT_BITS)
                    weights[(rank - settled) >> shift] += by_terms ? terms[i] : 1;
            }
        }
        int digit = (1 << DIGIT_BITS) - 1;
        while (digit > 0 && weights[digit] < wanted)
            wanted -= weights[digit--];
        settled += (uint64_t)digit << shift;
        kept->floor = settled > kept->floor ? (uint32_t)settled : kept->floor;
    }
}

// Adds up the kept terms until they pass `limit`. *token gets the last one that is not zero.
static double add_terms(const candidates *kept, double limit, int32_t *token) {
    double sum = 0;
    float terms[PIECE];
    for (int first = 0; first < kept->count && sum <= limit; first += PIECE) {
        int length = open_piece(kept, first, terms);
        for (int i = 0; i < length && sum <= limit; i++) {
            if (rank_of(kept->logits[first + i]) >= kept->floor && terms[i] > 0) {
                sum += terms[i];
                *token = first + i;
            }
        }
    }
    return sum;
}

int32_t hr_sample_likeliest(const float *logits, int count, float temperature, hr_cutoff cutoff,
                            double uniform, float *logprob) {
    bool by_count = cutoff.top_k > 0 && cutoff.top_k < count;
    bool by_share = cutoff.top_p > 0 && cutoff.top_p < 1;
    if (temperature <= 0 || (!by_count && !by_share))
        return hr_sample(logits, count, temperature, uniform, logprob);
    candidates kept = {logits, count, hr_softmax_of(logits, count, temperature, NULL), 0};
    double sum = kept.softmax.sum;
    int32_t token = -1;
    if (!isfinite(sum))
        return token;
    if (by_count) {
        raise_floor(&kept, false, cutoff.top_k);
        sum = add_terms(&kept, INFINITY, &token);
    } else {
        // Terms below this one cannot add up to the share that is left out.
        double least = fmin(1, (1 - cutoff.top_p) * sum / count) / 2;
        kept.floor = rank_of((float)(kept.softmax.top + log(least) / kept.softmax.scale));
    }
    if (by_share) {
        raise_floor(&kept, true, cutoff.top_p * sum);
        sum = add_terms(&kept, INFINITY, &token);
    }
    add_terms(&kept, uniform * sum, &token);
    *logprob = hr_softmax_logprob(kept.softmax, logits[token]);
    return token;
}

void hr_list_likeliest(const float *logits, int count, float temperature, hr_scored_token *out,
                       int wanted) {
    for (int32_t token = 0; token < count; token++) {
        if (token >= wanted && logits[token] <= out[wanted - 1].logprob)
            continue;
        int place = hr_min(token, wanted - 1);
        for (; place > 0 && out[place - 1].logprob < logits[token]; place--)
            out[place] = out[place - 1];
        out[place] = (hr_scored_token){token, logits[token]};
    }
    hr_softmax softmax = hr_softmax_of(logits, count, temperature > 0 ? temperature : 1, NULL);
    for (int i = 0; i < wanted; i++)
        out[i].logprob = hr_softmax_logprob(softmax, out[i].logprob);
}
