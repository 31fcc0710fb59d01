#include "lm/packer.h"
#include "support/compute.h"

#include <math.h>

enum { SEQUENCES = 4, LONGEST = 45, BUCKET = SEQUENCES * LONGEST, PIPELINES = 6 };

// A model, and sequences that branch from each other inside a panel and across query blocks.
typedef struct {
    hr_model *model;
    hr_adapter *adapter;
    const hr_weights *trained;
    int32_t tokens[SEQUENCES][LONGEST];
    double balance_weight, balance_loss; // the latter of the last backward pass
} fixture;

typedef struct {
    float logprobs[SEQUENCES][LONGEST];
    float *gradient;
} outcome;

static const int lengths[SEQUENCES] = {LONGEST, 38, 30, 20}, shared[SEQUENCES] = {0, 27, 5, 20};

// Each family whole and with an adapter, then pipelines, of which every third has one.
static void for_each_model(void (*check)(fixture *f)) {
    for (int i = 0; i < 2 * TEST_FAMILIES + PIPELINES; i++) {
        bool pipeline = i >= 2 * TEST_FAMILIES, lora = pipeline ? i % 3 == 0 : i >= TEST_FAMILIES;
        fixture f = {.model = pipeline ? random_pipeline(HR_F32, i)
                                       : random_model(test_families[i % TEST_FAMILIES],
                                                      lora ? i % HR_TYPE_COUNT : HR_F32, i)};
        f.adapter = lora ? random_adapter(f.model, 9) : NULL;
        f.trained = lora ? &f.adapter->weights : &f.model->weights;
        hr_random random = {i};
        for (int s = 0; s < SEQUENCES; s++)
            for (int at = 0; at < LONGEST; at++) // token 0 is kept for faults
                f.tokens[s][at] =
                    at < shared[s] ? f.tokens[s - 1][at] : random_int(&random, 1, TEST_VOCAB - 1);
        check(&f);
        hr_adapter_close(f.adapter);
        hr_model_close(f.model);
        return_borrowed();
    }
}

static double weigh_balance(void *context, double loss) {
    fixture *f = context;
    f->balance_loss = loss;
    return f->balance_weight;
}

static hr_pass *open_pass(fixture *f, hr_pass_mode mode, int threads,
                          const hr_weight_hooks *hooks) {
    hr_pass_plan plan = {mode, BUCKET, LONGEST, 7 * threads, TEST_RANK, NULL, hooks};
    hr_pass *pass;
    assert_ok(hr_pass_open(&pass, f->model, &plan, team_of(threads), &test_error));
    hr_pass_set_adapter(pass, f->adapter);
    hr_pass_set_balance(pass, weigh_balance, f);
    return pass;
}

static float slope(const void *context, const hr_target *target) {
    (void)context;
    return (float)((target->sequence + target->position) % 3) - 0.7F;
}

// Adds to the gradient, if the outcome has one.
static void run_batch(const fixture *f, hr_pass *pass, int first, int count, outcome *out) {
    hr_packed_sequence sequences[SEQUENCES];
    for (int i = first; i < first + count; i++)
        sequences[i - first] = (hr_packed_sequence){f->tokens[i], NULL, lengths[i], 0.8F, 0, i};
    hr_packer packer;
    assert_ok(hr_packer_open(&packer, BUCKET, &test_error));
    hr_packer_start(&packer, sequences, count);
    assert_ok(hr_packer_next(&packer, &test_error));
    hr_pass_set_gradient(pass, out->gradient);
    hr_pass_forward(pass, &packer.batch);
    hr_pass_targets(pass, packer.targets, packer.target_count, out->gradient ? slope : NULL, NULL);
    if (out->gradient)
        hr_pass_backward(pass);
    for (const hr_target *t = packer.targets; t < packer.targets + packer.target_count; t++)
        out->logprobs[t->sequence][t->position] = t->logprob;
    hr_packer_close(&packer);
}

static outcome run(fixture *f, hr_pass_mode mode, int threads, int sequences_a_batch) {
    outcome out = {.gradient = mode == HR_PASS_INFER ? NULL : borrow(f->trained->size, 1)};
    hr_pass *pass = open_pass(f, mode, threads, NULL);
    for (int first = 0; first < SEQUENCES; first += sequences_a_batch)
        run_batch(f, pass, first, sequences_a_batch, &out);
    hr_pass_close(pass);
    return out;
}

static void assert_same_outcome(const fixture *f, const outcome *a, const outcome *b) {
    require(a->logprobs[0][1] < 0);
    assert_memory_equal(a->logprobs, b->logprobs, sizeof a->logprobs);
    if (a->gradient && b->gradient)
        assert_memory_equal(a->gradient, b->gradient, f->trained->size);
}

static void check_packing(fixture *f) {
    outcome alone = run(f, HR_PASS_INFER, 1, 1), packed = run(f, HR_PASS_INFER, 2, SEQUENCES);
    assert_same_outcome(f, &alone, &packed);
    alone = run(f, HR_PASS_TRAIN, 1, 1);
    packed = run(f, HR_PASS_TRAIN, 1, SEQUENCES);
    assert_memory_equal(alone.logprobs, packed.logprobs, sizeof alone.logprobs);
    int count = (int)(f->trained->size / sizeof(float));
    float largest = hr_kernels.max(alone.gradient, count);
    require(largest > 0);
    // The same terms in another order: a rounding for each row, at the most.
    // Over a quantised base, those terms are themselves rounded to words.
    double error = hr_is_quantized(hr_model_type(f->model)) ? 0x1p-11 : BUCKET * 0x1p-24;
    for (int i = 0; i < count; i++)
        assert_near(packed.gradient[i], alone.gradient[i], error * largest);
}

static void packed_sequences_give_what_each_gives_alone(void **state) {
    (void)state;
    for_each_model(check_packing);
}

static void check_modes(fixture *f) {
    f->balance_weight = 3;
    outcome expected = run(f, HR_PASS_TRAIN, 1, SEQUENCES);
    outcome other = run(f, HR_PASS_TRAIN_RECOMPUTE, 2, SEQUENCES);
    assert_same_outcome(f, &expected, &other);
    other = run(f, HR_PASS_TRAIN, 5, SEQUENCES);
    assert_same_outcome(f, &expected, &other);
}

static void recomputing_and_threads_change_no_bit(void **state) {
    (void)state;
    for_each_model(check_modes);
}

static double loss_of(fixture *f) {
    outcome out = run(f, HR_PASS_TRAIN, 1, SEQUENCES);
    double loss = f->balance_weight * f->balance_loss;
    for (int s = 0; s < SEQUENCES; s++)
        for (int at = 1; at < lengths[s]; at++)
            loss += slope(NULL, &(hr_target){.sequence = s, .position = at}) * out.logprobs[s][at];
    return loss;
}

// The slope of the loss along the gradient of the tensors with `part` in their name, which must be
// that gradient's length.
static double difference_error(fixture *f, const float *gradient, const char *part, double step) {
    const hr_weights *trained = f->trained;
    int count = (int)(trained->size / sizeof(float));
    float *values = (float *)trained->data, *direction = borrow(trained->size, 1);
    const float *before = memcpy(borrow(trained->size, 1), values, trained->size);
    for (const hr_tensor *t = trained->tensors; t < trained->tensors + trained->count; t++)
        if (strstr(t->name, part))
            memcpy((char *)direction + t->offset, (const char *)gradient + t->offset,
                   hr_tensor_bytes(t));
    double length = sqrt((double)hr_kernels.dot(direction, direction, count)), losses[2];
    require(length > 0);
    for (int side = 0; side < 2; side++) {
        hr_add_scaled(values, direction, (float)((side ? step : -step) / length), count);
        losses[side] = loss_of(f);
        memcpy(values, before, trained->size);
    }
    return fabs((losses[1] - losses[0]) / (2 * step * length) - 1);
}

static void check_differences(fixture *f) {
    static const char *const parts[] = {"", "attn", ".mlp.gate.", ".experts.", ".mlp.up_proj."};
    bool mixture = f->model->config.mixture.count;
    int part_count = f->model->config.pipeline.on ? 5 : mixture ? 4 : 2;
    if (hr_model_cache_type(f->model) != HR_F32) // rounding would drown the differences
        return;
    for (int balanced = 0; balanced <= mixture; balanced++) {
        f->balance_weight = balanced ? 2000 : 0; // as much as the other term moves a router
        const float *gradient = run(f, HR_PASS_TRAIN, 1, SEQUENCES).gradient;
        for (int i = 0; i < part_count; i++) {
            // The loss jumps where a row changes experts, which a shorter step then stays clear of.
            double error = 1;
            for (int halvings = 0; error > 0.005 && halvings < 8; halvings++)
                error = difference_error(f, gradient, parts[i], ldexp(2e-3, -halvings));
            assert_near(error, 0, 0.005);
        }
    }
}

static void gradients_match_finite_differences(void **state) {
    (void)state;
    for_each_model(check_differences);
}

// Gives the pass a copy of one stage at a time, as sharded weights would.
typedef struct {
    const hr_model *model;
    const uint8_t *weights;
    uint8_t *gradient; // of the whole model, or NULL
    uint8_t *stage_weights, *stage_gradient;
    int held; // a stage, or NO_STAGE
    int ready[1 + TEST_MOST_LAYERS];
} stager;

enum { NO_STAGE = HR_OUTER_STAGE - 1 };

static size_t stage_start(const stager *self, int stage) {
    return stage == HR_OUTER_STAGE ? 0 : self->model->layers[stage].offset;
}

static size_t stage_size(const stager *self, int stage) {
    return stage == HR_OUTER_STAGE ? stage_start(self, 0) : self->model->layers[stage].size;
}

static hr_stage_memory acquire(void *context, int stage) {
    stager *self = context;
    require(self->held == NO_STAGE && self->ready[1 + stage] == 0);
    self->held = stage;
    size_t start = stage_start(self, stage), size = stage_size(self, stage);
    memcpy(self->stage_weights, self->weights + start, size);
    if (self->gradient)
        memcpy(self->stage_gradient, self->gradient + start, size);
    return (hr_stage_memory){self->stage_weights, self->gradient ? self->stage_gradient : NULL};
}

static void release(void *context, int stage) {
    stager *self = context;
    require(self->held == stage);
    self->held = NO_STAGE;
    size_t size = stage_size(self, stage);
    if (self->gradient && !self->ready[1 + stage])
        memcpy(self->gradient + stage_start(self, stage), self->stage_gradient, size);
    memset(self->stage_weights, 0xff, size);
    memset(self->stage_gradient, 0xff, size);
}

// What is added after this is lost.
static void gradient_ready(void *context, int stage) {
    stager *self = context;
    require(self->held == stage);
    self->ready[1 + stage]++;
    if (self->gradient)
        memcpy(self->gradient + stage_start(self, stage), self->stage_gradient,
               stage_size(self, stage));
}

static void check_hooks(fixture *f) {
    outcome expected = run(f, HR_PASS_TRAIN, 1, SEQUENCES);
    hr_weights *base = &f->model->weights;
    uint8_t *weights = memcpy(borrow(base->size, 1), base->data, base->size);
    memset(base->data, 0xff, base->size);
    for (hr_pass_mode mode = HR_PASS_INFER; mode <= HR_PASS_TRAIN_RECOMPUTE; mode++) {
        bool trains = mode != HR_PASS_INFER;
        outcome actual = {.gradient = trains ? borrow(f->trained->size, 1) : NULL};
        stager self = {.model = f->model,
                       .weights = weights,
                       .gradient = f->adapter ? NULL : (uint8_t *)actual.gradient,
                       .stage_weights = borrow(base->size, 1),
                       .stage_gradient = borrow(base->size, 1),
                       .held = NO_STAGE};
        hr_weight_hooks hooks = {acquire, release, gradient_ready, &self};
        hr_pass *pass = open_pass(f, mode, 2, &hooks);
        // Alone, some have so few rows that a pipeline would run parts of two layers together.
        for (int first = 0, count = trains ? SEQUENCES : 1; first < SEQUENCES; first += count)
            run_batch(f, pass, first, count, &actual);
        hr_pass_close(pass);
        assert_same_outcome(f, &expected, &actual);
        require(self.held == NO_STAGE);
        for (int i = 0; i <= f->model->config.layers; i++)
            assert_int_equal(self.ready[i], trains);
    }
}

static void weights_are_used_only_while_acquired(void **state) {
    (void)state;
    for_each_model(check_hooks);
}

static void check_recovery(fixture *f) {
    f->balance_weight = 3;
    outcome expected = {.gradient = borrow(f->trained->size, 1)};
    hr_pass *pass = open_pass(f, HR_PASS_TRAIN, 1, NULL);
    run_batch(f, pass, 1, 2, &expected);

    hr_weights *base = &f->model->weights;
    float *value =
        tensor_value(&base->tensors[f->model->layers[0].attention_norm.weight], base->data, 0, 0);
    float before = *value;
    *value = NAN;
    outcome spoiled = {.gradient = borrow(f->trained->size, 1)};
    run_batch(f, pass, 0, SEQUENCES, &spoiled);
    require(isnan(spoiled.logprobs[0][1]));
    require(isnan(hr_kernels.dot(spoiled.gradient, spoiled.gradient,
                                 (int)(f->trained->size / sizeof(float)))));
    *value = before;

    outcome after = {.gradient = borrow(f->trained->size, 1)};
    run_batch(f, pass, 1, 2, &after);
    hr_pass_close(pass);
    assert_memory_equal(after.logprobs, expected.logprobs, sizeof after.logprobs);
    assert_memory_equal(after.gradient, expected.gradient, f->trained->size);
}

static void a_batch_of_nan_does_not_spoil_the_next(void **state) {
    (void)state;
    for_each_model(check_recovery);
}

static void check_causality(fixture *f) {
    if (f->adapter || f->model->config.tied)
        return;
    hr_weights *base = &f->model->weights;
    *tensor_value(&base->tensors[f->model->embedding], base->data, 0, 0) = NAN;
    for (int spoiled = 0; spoiled < 2; spoiled++) { // one of the two is packed first
        outcome expected = run(f, HR_PASS_INFER, 1, SEQUENCES);
        int32_t *token = &f->tokens[spoiled][35], before = *token;
        *token = 0;
        outcome actual = run(f, HR_PASS_INFER, 1, SEQUENCES);
        *token = before;
        require(isnan(actual.logprobs[spoiled][36]));
        for (int s = 0; s < SEQUENCES; s++)
            assert_memory_equal(actual.logprobs[s], expected.logprobs[s],
                                (s == spoiled ? 35 : LONGEST) * sizeof(float));
    }
}

static void nan_does_not_reach_back_into_a_shared_prefix(void **state) {
    (void)state;
    for_each_model(check_causality);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(packed_sequences_give_what_each_gives_alone),
        cmocka_unit_test(recomputing_and_threads_change_no_bit),
        cmocka_unit_test(gradients_match_finite_differences),
        cmocka_unit_test(weights_are_used_only_while_acquired),
        cmocka_unit_test(a_batch_of_nan_does_not_spoil_the_next),
        cmocka_unit_test(nan_does_not_reach_back_into_a_shared_prefix),
    };
    return cmocka_run_group_tests(tests, compute_setup, compute_teardown);
}
