#include "nn/likeliest.h"
#include "nn/softmax.h"
#include "support/compute.h"

#include <math.h>
#include <stdlib.h>

enum { VOCAB = 700, DRAWS = 200 };

static int likelier_first(const void *left, const void *right) {
    const hr_scored_token *a = left, *b = right;
    return a->logprob != b->logprob ? (a->logprob < b->logprob) * 2 - 1 : a->token - b->token;
}

static hr_scored_token *sorted(const float *logits) {
    hr_scored_token *all = borrow(VOCAB, sizeof *all);
    for (int32_t i = 0; i < VOCAB; i++)
        all[i] = (hr_scored_token){i, logits[i]};
    qsort(all, VOCAB, sizeof *all, likelier_first);
    return all;
}

// Of both signs, some with many ties, and some with impossible tokens.
static float *random_logits(hr_random *random, int trial) {
    float *logits = random_floats(random, VOCAB), spread = (float)random_int(random, 1, 12);
    for (int i = 0; i < VOCAB; i++) {
        logits[i] = logits[i] * spread + (float)(trial % 3 - 1) * 20;
        logits[i] = trial % 4 == 0 ? roundf(logits[i]) : logits[i];
        logits[i] = trial % 5 == 0 && i % 2 ? -INFINITY : logits[i];
    }
    return logits;
}

// By sorting: each token's probability after the cutoff.
static double *shares(const float *logits, float temperature, hr_cutoff cutoff) {
    const hr_scored_token *all = sorted(logits);
    double *p = borrow(VOCAB, sizeof *p), total = 0, kept = 0;
    float least = all[cutoff.top_k ? cutoff.top_k - 1 : VOCAB - 1].logprob;
    for (int i = 0; i < VOCAB; i++)
        total += p[i] =
            logits[i] < least ? 0 : exp(((double)logits[i] - all[0].logprob) / temperature);
    for (int i = 0; i < VOCAB; i++) {
        if (cutoff.top_p > 0 && kept >= cutoff.top_p * total && all[i].logprob < least)
            p[all[i].token] = 0;
        else
            least = all[i].logprob;
        kept += p[all[i].token];
    }
    for (int i = 0; i < VOCAB; i++)
        p[i] /= kept;
    return p;
}

// Evenly spaced draws hit a token as often as its share says, give or take one.
static void draws_follow_the_tokens_that_a_sort_would_keep(void **state) {
    (void)state;
    hr_random random = {1};
    for (int trial = 0; trial < 63; trial++) {
        float *logits = random_logits(&random, trial), logprob;
        float temperature = 0.2F + 2 * (float)hr_random_uniform(&random);
        hr_cutoff cutoff = {trial % 7 < 5 ? random_int(&random, 1, trial % 2 ? 20 : VOCAB) : 0,
                            trial % 7 > 1 ? hr_random_uniform(&random) : 0};
        const double *p = shares(logits, temperature, cutoff);
        hr_softmax whole = hr_softmax_of(logits, VOCAB, temperature, NULL);
        int counts[VOCAB] = {0};
        for (int i = 0; i < DRAWS; i++) {
            int32_t token = hr_sample_likeliest(logits, VOCAB, temperature, cutoff,
                                                (i + 0.5) / DRAWS, &logprob);
            require(token >= 0 && token < VOCAB && p[token] > 0);
            assert_same_bits(logprob, hr_softmax_logprob(whole, logits[token]));
            counts[token]++;
        }
        for (int i = 0; i < VOCAB; i++)
            assert_near(counts[i], DRAWS * p[i], 1.01);
        return_borrowed();
    }
}

static void no_cutoff_is_plain_sampling_to_the_bit(void **state) {
    (void)state;
    static const hr_cutoff open[] = {{0, 0}, {0, 1}, {VOCAB, 0}, {-1, 1}};
    hr_random random = {2};
    for (int trial = 0; trial < 100; trial++) {
        float *logits = random_logits(&random, trial), ours, plain;
        double uniform = hr_random_uniform(&random);
        assert_int_equal(hr_sample_likeliest(logits, VOCAB, 0.9F, open[trial % 4], uniform, &ours),
                         hr_sample(logits, VOCAB, 0.9F, uniform, &plain));
        assert_same_bits(ours, plain);
    }
}

static void extremes_give_the_likeliest_token_or_none(void **state) {
    (void)state;
    static const float temperatures[] = {0, 1e-40F, 1e-6F, 1, 100};
    float *logits = random_floats(&(hr_random){3}, VOCAB), logprob;
    logits[600] = 3;
    for (size_t i = 0; i < 2 * HR_COUNT(temperatures); i++)
        assert_int_equal(hr_sample_likeliest(logits, VOCAB, temperatures[i / 2],
                                             hr_cutoff_of(0, i % 2 ? 1e-300 : 0), nextafter(1, 0),
                                             &logprob),
                         600);
    logits[5] = NAN;
    assert_int_equal(hr_sample_likeliest(logits, VOCAB, 1, (hr_cutoff){3, 0.5}, 0, &logprob), -1);
}

static void the_list_is_the_head_of_a_sort(void **state) {
    (void)state;
    hr_random random = {4};
    for (int trial = 0; trial < 60; trial++) {
        const float *logits = random_logits(&random, trial);
        const hr_scored_token *all = sorted(logits);
        int wanted = random_int(&random, 1, 20);
        hr_scored_token *list = borrow(wanted, sizeof *list);
        hr_list_likeliest(logits, VOCAB, trial % 2 ? 0.5F : 0, list, wanted);
        hr_softmax softmax = hr_softmax_of(logits, VOCAB, trial % 2 ? 0.5F : 1, NULL);
        for (int i = 0; i < wanted; i++) {
            assert_int_equal(list[i].token, all[i].token);
            assert_same_bits(list[i].logprob, hr_softmax_logprob(softmax, all[i].logprob));
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(draws_follow_the_tokens_that_a_sort_would_keep),
        cmocka_unit_test(no_cutoff_is_plain_sampling_to_the_bit),
        cmocka_unit_test(extremes_give_the_likeliest_token_or_none),
        cmocka_unit_test(the_list_is_the_head_of_a_sort),
    };
    return cmocka_run_group_tests(tests, compute_setup, compute_teardown);
}
