#include "nn/softmax.h"
#include "support/compute.h"

#include <math.h>

enum { VOCAB = 1100 }; // three pieces

static double *probabilities(const float *logits, float temperature) {
    double *p = borrow(VOCAB, sizeof *p), sum = 0;
    for (int i = 0; i < VOCAB; i++)
        sum += p[i] = exp((double)logits[i] / temperature);
    for (int i = 0; i < VOCAB; i++)
        p[i] /= sum;
    return p;
}

// Evenly spaced draws hit a token as often as its share says, give or take one.
static void samples_follow_the_distribution_and_score_the_same(void **state) {
    (void)state;
    enum { DRAWS = 3000 };
    static const float temperatures[] = {0.3F, 1, 2.5F};
    float *logits = random_floats(&(hr_random){1}, VOCAB);
    hr_scale(logits, 6, VOCAB);
    for (size_t t = 0; t < HR_COUNT(temperatures); t++) {
        const double *p = probabilities(logits, temperatures[t]);
        int counts[VOCAB] = {0};
        float terms[VOCAB];
        hr_softmax scoring = hr_softmax_of(logits, VOCAB, temperatures[t], terms);
        for (int i = 0; i < DRAWS; i++) {
            float logprob;
            int32_t token = hr_sample(logits, VOCAB, temperatures[t], (i + 0.5) / DRAWS, &logprob);
            require(token >= 0 && token < VOCAB);
            counts[token]++;
            assert_same_bits(logprob, hr_softmax_logprob(scoring, logits[token]));
            assert_near(logprob, log(p[token]), 1e-5);
        }
        for (int i = 0; i < VOCAB; i++) {
            assert_near(counts[i], DRAWS * p[i], 1.01);
            assert_near(terms[i] / scoring.sum, p[i], 1e-5 * p[i]);
        }
    }
}

static void an_impossible_token_is_never_drawn(void **state) {
    (void)state;
    hr_random random = {2};
    for (int trial = 0; trial < 200; trial++) {
        float *logits = random_floats(&random, VOCAB), logprob;
        int first = random_int(&random, 0, VOCAB - 1), last = random_int(&random, first, VOCAB - 1);
        for (int i = 0; i < VOCAB; i++)
            logits[i] = i < first || i > last ? -INFINITY : logits[i];
        assert_int_equal(hr_sample(logits, VOCAB, 1, 0, &logprob), first);
        assert_in_range(hr_sample(logits, VOCAB, 1, nextafter(1, 0), &logprob), first, last);
    }
}

static void temperature_zero_takes_the_first_largest(void **state) {
    (void)state;
    float *logits = random_floats(&(hr_random){3}, VOCAB), logprob;
    logits[700] = logits[1099] = 2;
    assert_int_equal(hr_sample(logits, VOCAB, 0, 0.99, &logprob), 700);
    assert_near(logprob, log(probabilities(logits, 1)[700]), 1e-5);
}

static void a_temperature_too_small_to_invert_takes_the_largest(void **state) {
    (void)state;
    float *logits = random_floats(&(hr_random){4}, VOCAB), logprob;
    logits[700] = 2;
    assert_int_equal(hr_sample(logits, VOCAB, 1e-40F, 0.5, &logprob), 700);
    assert_near(logprob, 0, 0);
}

static void logits_that_are_not_finite_give_no_token(void **state) {
    (void)state;
    static const int places[] = {0, 511, 512, VOCAB - 1};
    float logprob;
    for (int i = 0; i < 16; i++) {
        float *logits = random_floats(&(hr_random){5}, VOCAB);
        logits[places[i % 4]] = i & 4 ? NAN : INFINITY;
        assert_int_equal(hr_sample(logits, VOCAB, i & 8 ? 1 : 0, 0.5, &logprob), -1);
    }
    assert_int_equal(hr_sample((float[]){-INFINITY, -INFINITY}, 2, 1, 0.5, &logprob), -1);
    assert_int_equal(hr_sample((float[]){NAN, NAN}, 2, 0, 0.5, &logprob), -1);
}

// The offset puts the logits where GPT-2's lie, far from 0.
static void entropy_and_its_gradient_follow_their_definitions(void **state) {
    (void)state;
    hr_random random = {6};
    for (int trial = 0; trial < 20; trial++) {
        float *logits = random_floats(&random, VOCAB), *mix = random_floats(&random, 3);
        float temperature = 1.2F + mix[0], entropy, terms[VOCAB];
        for (int i = 0; i < VOCAB; i++)
            logits[i] = logits[i] * (float)trial - 100;
        const double *p = probabilities(logits, temperature);
        double expected = 0;
        for (int i = 0; i < VOCAB; i++)
            expected -= p[i] * log(p[i]);
        memcpy(terms, logits, sizeof terms);
        hr_softmax softmax = hr_softmax_with_entropy(terms, VOCAB, temperature, terms, &entropy);
        assert_near(softmax.sum, hr_softmax_of(logits, VOCAB, temperature, NULL).sum, 0);
        assert_near(entropy, expected, 1e-5);
        hr_softmax_backward(softmax, logits, VOCAB, mix[1], entropy, mix[2]);
        for (int i = 0; i < VOCAB; i++) {
            assert_near(terms[i] / softmax.sum, p[i], 1e-4 * p[i] + 1e-20);
            assert_near(logits[i], -p[i] * (mix[1] + mix[2] * (log(p[i]) + expected)) / temperature,
                        1e-4 * p[i] + 1e-9);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(samples_follow_the_distribution_and_score_the_same),
        cmocka_unit_test(an_impossible_token_is_never_drawn),
        cmocka_unit_test(temperature_zero_takes_the_first_largest),
        cmocka_unit_test(a_temperature_too_small_to_invert_takes_the_largest),
        cmocka_unit_test(logits_that_are_not_finite_give_no_token),
        cmocka_unit_test(entropy_and_its_gradient_follow_their_definitions),
    };
    return cmocka_run_group_tests(tests, compute_setup, compute_teardown);
}
