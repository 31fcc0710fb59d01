#include "nn/optimizer.h"
#include "support/compute.h"

#include <math.h>

enum { COUNT = (1 << 16) + 37 }; // two chunks
static const double rate = 0.01;
static const hr_optimizer_settings kinds[] = {
    {.kind = HR_ADAMW,
     .beta1 = 0.9,
     .beta2 = 0.99,
     .epsilon = 1e-8,
     .weight_decay = 0.1,
     .clip = 9},
    {.kind = HR_SGD, .momentum = 0.8, .weight_decay = 0.1, .clip = 1000},
    {.kind = HR_SGD},
};

static float *fill_gradient(hr_optimizer *optimizer, uint64_t seed) {
    float *gradient = random_floats(&(hr_random){seed}, COUNT);
    memcpy(optimizer->gradient, gradient, COUNT * sizeof *gradient);
    return gradient;
}

typedef struct {
    double value, mean, square;
} parameter;

static void plain_update(const hr_optimizer_settings *settings, parameter *p, double g, int step) {
    if (settings->kind == HR_SGD) {
        p->mean = settings->momentum * p->mean + g + settings->weight_decay * p->value;
        p->value -= rate * p->mean;
        return;
    }
    p->mean = settings->beta1 * p->mean + (1 - settings->beta1) * g;
    p->square = settings->beta2 * p->square + (1 - settings->beta2) * g * g;
    p->value -= rate * settings->weight_decay * p->value +
                rate * p->mean / (1 - pow(settings->beta1, step)) /
                    (sqrt(p->square / (1 - pow(settings->beta2, step))) + settings->epsilon);
}

static void steps_follow_the_definitions(void **state) {
    (void)state;
    for (size_t kind = 0; kind < HR_COUNT(kinds); kind++) {
        hr_optimizer optimizer;
        assert_ok(hr_optimizer_open(&optimizer, &kinds[kind], NULL, COUNT, &test_error));
        assert_int_equal(optimizer.arena.used, hr_optimizer_bytes(&kinds[kind], NULL, COUNT));
        float *values = random_floats(&(hr_random){0}, COUNT);
        parameter *plain = borrow(COUNT, sizeof *plain);
        for (int i = 0; i < COUNT; i++)
            plain[i].value = values[i];
        for (int step = 1; step <= 3; step++) {
            const float *gradient = fill_gradient(&optimizer, step);
            double squares = 0;
            for (int i = 0; i < COUNT; i++)
                squares += (double)gradient[i] * gradient[i];
            double norm = sqrt(squares), clip = kinds[kind].clip;
            assert_near(hr_optimizer_step(&optimizer, team_of(2), values, rate), norm, 1e-5 * norm);
            for (int i = 0; i < COUNT; i++) {
                plain_update(&kinds[kind], &plain[i],
                             gradient[i] * (clip > 0 && norm > clip ? clip / norm : 1), step);
                assert_near(values[i], plain[i].value, 1e-6);
                require(optimizer.gradient[i] == 0);
            }
        }
        hr_optimizer_close(&optimizer);
    }
}

// With a `fault` between two good steps, unless it is 0.
static float *train(const hr_optimizer_settings *settings, int threads, float fault) {
    hr_optimizer optimizer;
    assert_ok(hr_optimizer_open(&optimizer, settings, NULL, COUNT, &test_error));
    float *values = random_floats(&(hr_random){0}, COUNT);
    for (int step = 1; step <= 2; step++) {
        fill_gradient(&optimizer, step);
        require(isfinite(hr_optimizer_step(&optimizer, team_of(threads), values, rate)));
        if (fault == 0)
            continue;
        fill_gradient(&optimizer, 9);
        optimizer.gradient[step == 1 ? 0 : COUNT - 1] = fault;
        require(!isfinite(hr_optimizer_step(&optimizer, team_of(threads), values, rate)));
        for (int i = 0; i < COUNT; i++)
            require(optimizer.gradient[i] == 0);
    }
    assert_int_equal(optimizer.updates, 2);
    hr_optimizer_close(&optimizer);
    return values;
}

static void a_gradient_that_is_not_finite_leaves_no_trace(void **state) {
    (void)state;
    for (size_t kind = 0; kind < HR_COUNT(kinds); kind++) {
        const float *expected = train(&kinds[kind], 1, 0);
        assert_memory_equal(train(&kinds[kind], 2, NAN), expected, COUNT * sizeof(float));
        assert_memory_equal(train(&kinds[kind], 5, -INFINITY), expected, COUNT * sizeof(float));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(steps_follow_the_definitions),
        cmocka_unit_test(a_gradient_that_is_not_finite_leaves_no_trace),
    };
    return cmocka_run_group_tests(tests, compute_setup, compute_teardown);
}
