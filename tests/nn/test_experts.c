#include "nn/experts.h"
#include "support/compute.h"

#include <math.h>

enum { HIDDEN = 37, ROWS = 30, MOST_EXPERTS = 70, MOST_FFN = 50 };

typedef struct {
    hr_weights weights; // the router, then the experts
    hr_experts experts;
    hr_view in, residual;
} fixture;

static hr_linear_part part_of(const void *context, int tensor) {
    const hr_weights *weights = context;
    return (hr_linear_part){.weight =
                                hr_tensor_matrix(&weights->tensors[1 + tensor], weights->data)};
}

static fixture make_fixture(hr_mixture mixture, hr_type type, hr_random *random) {
    fixture f = {.in = random_view(random, ROWS, HIDDEN)};
    f.residual = random_view(random, ROWS, HIDDEN);
    hr_weights_add(&f.weights, (hr_tensor){.rows = mixture.count, .cols = HIDDEN}, "router");
    for (int i = 0; i < mixture.count * HR_EXPERT_TENSORS; i++) {
        bool down = i % HR_EXPERT_TENSORS == HR_EXPERT_DOWN;
        hr_weights_add(&f.weights,
                       (hr_tensor){.type = type,
                                   .rows = down ? HIDDEN : mixture.ffn,
                                   .cols = down ? mixture.ffn : HIDDEN},
                       "expert");
    }
    randomize_weights(&f.weights, (uint64_t)random_int(random, 0, 1000));
    hr_linear router = {.parts = {{.weight = hr_tensor_matrix(f.weights.tensors, f.weights.data)}},
                        .count = 1};
    f.experts = (hr_experts){mixture, HR_SILU, 0.7F, router, part_of, NULL, NULL, NULL};
    return f;
}

static hr_mixture random_mixture(hr_random *random) {
    int count = random_int(random, 1, random_int(random, 0, 1) ? 6 : MOST_EXPERTS);
    int chosen = random_int(random, 1, hr_min(count, 8)), ffn = random_int(random, 1, MOST_FFN);
    return (hr_mixture){count, chosen, ffn, random_int(random, 0, 1)};
}

static hr_view forward(const fixture *f, int first, int rows, int threads) {
    hr_arena arena = {0};
    hr_experts_plan plan = {.mixture = f->experts.mixture, .hidden = HIDDEN, .rows = rows};
    hr_experts_take_state(&arena, &plan);
    int slots = hr_experts_wave_slots(&plan), widest = hr_max(HIDDEN, plan.mixture.ffn);
    hr_experts_take_scratch(&arena, &plan, hr_quantized_take(&arena, slots, widest));
    assert_ok(hr_arena_allocate(&arena, &test_error));
    hr_experts_state kept = hr_experts_take_state(&arena, &plan);
    hr_experts_scratch scratch =
        hr_experts_take_scratch(&arena, &plan, hr_quantized_take(&arena, slots, widest));
    hr_experts experts = f->experts;
    experts.context = &f->weights;
    hr_experts_call call = {&experts, &kept, &scratch, rows, hr_view_from(f->in, first, 0)};
    hr_view out = random_view(&(hr_random){1}, rows, HIDDEN);
    hr_experts_route(team_of(threads), &call);
    hr_experts_forward(team_of(threads), &call, out, hr_view_from(f->residual, first, 0));
    hr_arena_free(&arena);
    return out;
}

static double product(const fixture *f, int tensor, int row, const float *in) {
    double sum = 0;
    for (int col = 0; col < f->weights.tensors[tensor].cols; col++)
        sum +=
            (double)*tensor_value(&f->weights.tensors[tensor], f->weights.data, row, col) * in[col];
    return sum;
}

// 0 for an expert that is not chosen.
static void find_shares(const fixture *f, const float *in, double *shares) {
    hr_mixture mixture = f->experts.mixture;
    double odds[MOST_EXPERTS], sum = 0;
    for (int i = 0; i < mixture.count; i++)
        odds[i] = exp(product(f, 0, i, in));
    for (int i = 0; i < mixture.count; i++) {
        int better = 0;
        for (int j = 0; j < mixture.count; j++)
            better += odds[j] > odds[i] || (odds[j] == odds[i] && j < i);
        shares[i] = better < mixture.chosen ? odds[i] : 0;
        sum += mixture.normalized ? shares[i] : odds[i];
    }
    for (int i = 0; i < mixture.count; i++)
        shares[i] /= sum;
}

static void check_row(const fixture *f, int row, const float *out) {
    const float *in = hr_row(f->in, row);
    double shares[MOST_EXPERTS], sums[HIDDEN] = {0};
    find_shares(f, in, shares);
    for (int expert = 0; expert < f->experts.mixture.count; expert++) {
        if (shares[expert] == 0)
            continue;
        int first = 1 + expert * HR_EXPERT_TENSORS;
        float activated[MOST_FFN] = {0};
        for (int i = 0; i < f->experts.mixture.ffn; i++) {
            double gate = product(f, first + HR_EXPERT_GATE, i, in);
            activated[i] =
                (float)(gate / (1 + exp(-gate)) * product(f, first + HR_EXPERT_UP, i, in));
        }
        for (int i = 0; i < HIDDEN; i++)
            sums[i] += shares[expert] * product(f, first + HR_EXPERT_DOWN, i, activated);
    }
    for (int i = 0; i < HIDDEN; i++)
        assert_near(out[i], hr_row(f->residual, row)[i] + f->experts.scale * sums[i], 1e-5);
}

static void rows_get_the_sum_of_their_chosen_experts(void **state) {
    (void)state;
    hr_random random = {1};
    for (int round = 0; round < 12; round++) {
        fixture f = make_fixture(random_mixture(&random), HR_F32, &random);
        if (round % 4 == 0) // all tie, and the first experts get every row
            memset(f.weights.data, 0, hr_tensor_bytes(f.weights.tensors));
        hr_view out = forward(&f, 0, ROWS, 2);
        for (int row = 0; row < ROWS; row++)
            check_row(&f, row, hr_row(out, row));
        hr_weights_free(&f.weights);
    }
}

static void neither_the_batch_nor_threads_change_a_bit(void **state) {
    (void)state;
    hr_random random = {2};
    for (int round = 0; round < 2 * HR_TYPE_COUNT; round++) {
        fixture f = make_fixture(random_mixture(&random), round % HR_TYPE_COUNT, &random);
        hr_view together = forward(&f, 0, ROWS, round % 2 ? 2 : 5);
        for (int row = 0; row < ROWS; row++)
            assert_memory_equal(forward(&f, row, 1, 1).data, hr_row(together, row),
                                HIDDEN * sizeof(float));
        hr_weights_free(&f.weights);
    }
}

static void experts_that_are_not_chosen_are_not_read(void **state) {
    (void)state;
    fixture f = make_fixture((hr_mixture){20, 3, 21, true}, HR_F32, &(hr_random){3});
    double shares[MOST_EXPERTS];
    find_shares(&f, f.in.data, shares);
    for (int i = 0; i < f.experts.mixture.count * HR_EXPERT_TENSORS; i++)
        if (shares[i / HR_EXPERT_TENSORS] == 0)
            f.weights.tensors[1 + i].offset = (size_t)1 << 46; // no memory is there
    check_row(&f, 0, forward(&f, 0, 1, 2).data);
    hr_weights_free(&f.weights);
}

static void nan_stays_in_its_row_and_a_damaged_router_shows(void **state) {
    (void)state;
    fixture f = make_fixture((hr_mixture){20, 3, 21, true}, HR_F32, &(hr_random){4});
    hr_row(f.in, 7)[0] = NAN;
    hr_view out = forward(&f, 0, ROWS, 2);
    require(isnan(hr_row(out, 7)[0]));
    for (int row = 0; row < ROWS; row++)
        if (row != 7)
            check_row(&f, row, hr_row(out, row));
    *tensor_value(f.weights.tensors, f.weights.data, 19, 0) = NAN;
    require(isnan(forward(&f, 0, 1, 1).data[0]));
    hr_weights_free(&f.weights);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_get_the_sum_of_their_chosen_experts),
        cmocka_unit_test(neither_the_batch_nor_threads_change_a_bit),
        cmocka_unit_test(experts_that_are_not_chosen_are_not_read),
        cmocka_unit_test(nan_stays_in_its_row_and_a_damaged_router_shows),
    };
    return cmocka_run_group_tests(tests, compute_setup, compute_teardown);
}
