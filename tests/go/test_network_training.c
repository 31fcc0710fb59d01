#include "nn/optimizer.h"
#include "support/go_networks.h"

#include <math.h>

static const hr_go_shape shapes[] = {
    {HR_GO_FAST, .blocks = 3, .channels = 16, .size = 4},
    {HR_GO_ZERO, .blocks = 2, .channels = 16, .size = 4},
    {HR_GO_ZERO, .blocks = 1, .channels = 16, .size = 3, .planes = 18, .value_for_black = true},
};
static const hr_go_losses coefficients = {1.1, 1.7, 0.6, 1.4, 2.5};

typedef struct {
    hr_go_network network;
    hr_go_trainer *trainer;
    hr_go_sample *samples;
    int count;
    size_t floats;
    hr_go_losses losses;
} lesson;

static void begin(lesson *self, hr_go_shape shape, int count, int threads) {
    *self = (lesson){.network = random_go_network(shape, 5), .count = count};
    self->floats = self->network.weights.size / sizeof(float);
    self->samples = random_go_samples(&self->network.shape, count, 6);
    assert_ok(hr_go_trainer_open(&self->trainer, &self->network, team_of(threads), &test_error));
}

static void end(lesson *self) {
    hr_go_trainer_close(self->trainer);
    hr_go_network_free(&self->network);
}

static double loss_at(lesson *self, const float *values, float *gradient) {
    return hr_go_trainer_run(self->trainer, values, self->count, draw_go_sample, self->samples,
                             &coefficients, gradient, &self->losses);
}

static float *gradient_of(lesson *self) {
    float *gradient = borrow(self->floats, sizeof *gradient);
    loss_at(self, go_values(&self->network), gradient);
    return gradient;
}

// Along the tensor's own gradient, with each value scaled at random so that a misplaced one shows.
static void check_slope(lesson *self, const hr_tensor *tensor, const float *gradient) {
    size_t first = tensor->offset / sizeof(float), count = hr_tensor_bytes(tensor) / sizeof(float);
    hr_random random = {first};
    float *direction = random_floats(&random, count);
    double slope = 0, squares = 0, losses[2];
    for (size_t i = 0; i < count; i++) {
        direction[i] = (1 + direction[i]) * gradient[first + i];
        slope += direction[i] * gradient[first + i];
        squares += direction[i] * direction[i];
    }
    if (slope == 0)
        fail_at(__FILE__, __LINE__, "%s has no gradient", tensor->name);
    double step = 5e-4 / sqrt(squares);
    float *moved = borrow(self->floats, sizeof *moved);
    for (int side = 0; side < 2; side++) {
        memcpy(moved, go_values(&self->network), self->network.weights.size);
        hr_add_scaled(moved + first, direction, (float)(side ? step : -step), (int)count);
        losses[side] = loss_at(self, moved, NULL);
    }
    double expected = 2 * step * slope, found = losses[1] - losses[0];
    if (!(fabs(found - expected) <= 0.03 * expected + 1e-6))
        fail_at(__FILE__, __LINE__, "%s moves the loss by %g, not %g", tensor->name, found,
                expected);
}

static void each_tensor_has_the_slope_that_differences_show(void **state) {
    (void)state;
    for (size_t i = 0; i < HR_COUNT(shapes); i++) {
        lesson self;
        begin(&self, shapes[i], 5, 1);
        const float *gradient = gradient_of(&self);
        for (size_t j = 0; j < self.network.weights.count; j++)
            check_slope(&self, &self.network.weights.tensors[j], gradient);
        end(&self);
    }
}

// Its 77 positions make four uneven parts.
static const hr_go_shape wide = {HR_GO_FAST, .blocks = 1, .channels = 16, .size = 9};

static void threads_and_earlier_batches_change_no_bit(void **state) {
    (void)state;
    lesson one, three;
    begin(&one, wide, 77, 1);
    begin(&three, wide, 77, 3);
    gradient_of(&three);
    assert_memory_equal(gradient_of(&one), gradient_of(&three), one.network.weights.size);
    assert_memory_equal(&one.losses, &three.losses, sizeof one.losses);
    end(&one);
    end(&three);
}

static void a_batch_is_the_mean_of_its_pieces(void **state) {
    (void)state;
    lesson self;
    begin(&self, wide, 77, 2);
    float *whole = borrow(self.floats, sizeof *whole), *sum = borrow(self.floats, sizeof *sum);
    double loss = loss_at(&self, go_values(&self.network), whole);
    self.count = 11;
    for (int piece = 0; piece < 7; piece++, self.samples += self.count)
        loss -= loss_at(&self, go_values(&self.network), sum) / 7;
    assert_near(loss, 0, 1e-5);
    for (size_t i = 0; i < self.floats; i++)
        assert_near(sum[i] / 7, whole[i], 1e-4);
    end(&self);
}

static void a_target_without_weight_is_not_read(void **state) {
    (void)state;
    lesson self;
    begin(&self, shapes[0], 2, 1);
    hr_go_sample *sample = &self.samples[1];
    sample->policy_weight = sample->reply_weight = sample->value_weight = sample->area_weight = 0;
    sample->policy[0] = sample->reply[0] = sample->value = sample->lead = NAN;
    const float *halved = gradient_of(&self);
    hr_go_losses both = self.losses;
    self.count = 1;
    const float *alone = gradient_of(&self);
    for (size_t i = 0; i < self.floats; i++)
        assert_near(2 * halved[i], alone[i], 1e-6);
    assert_near(2 * (both.policy + both.value + both.reply + both.lead + both.ownership),
                self.losses.policy + self.losses.value + self.losses.reply + self.losses.lead +
                    self.losses.ownership,
                1e-6);
    end(&self);
}

static void check_learnt(const hr_go_network *network, const hr_go_sample *sample, int move) {
    const hr_go_output *output = run_go_network(network, 4, &sample->input, &sample->symmetry, 1);
    assert_near(output->value, sample->value, 0.1);
    for (int other = 0; other <= 16; other++)
        require(other == move || output->logits[other] < output->logits[move] - 2);
    if (network->shape.architecture == HR_GO_ZERO)
        return;
    assert_near(output->lead, sample->lead, 1);
    for (int point = 0; point < 16; point++)
        assert_near(output->ownership[point], sample->ownership[point], 0.5);
}

static void a_new_network_overfits_a_few_positions(void **state) {
    (void)state;
    enum { COUNT = 4, STEPS = 250 };
    for (size_t i = 0; i < 2; i++) {
        lesson self;
        begin(&self, shapes[i], COUNT, 1);
        float *values = go_values(&self.network);
        hr_go_network_initialize(&self.network, values, 7);
        for (int j = 0; j < COUNT; j++) {
            memset(self.samples[j].policy, 0, sizeof self.samples[j].policy);
            self.samples[j].policy[16 - 5 * j] = 1;
        }
        hr_optimizer optimizer;
        hr_optimizer_settings adam = {HR_ADAMW, .beta1 = 0.9, .beta2 = 0.99, .epsilon = 1e-8};
        assert_ok(hr_optimizer_open(&optimizer, &adam, NULL, self.floats, &test_error));
        for (int step = 0; step < STEPS; step++) {
            loss_at(&self, values, optimizer.gradient);
            hr_optimizer_step(&optimizer, team_of(1), values, 2e-3);
        }
        for (int j = 0; j < COUNT; j++)
            check_learnt(&self.network, &self.samples[j], 16 - 5 * j);
        hr_optimizer_close(&optimizer);
        end(&self);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_tensor_has_the_slope_that_differences_show),
        cmocka_unit_test(threads_and_earlier_batches_change_no_bit),
        cmocka_unit_test(a_batch_is_the_mean_of_its_pieces),
        cmocka_unit_test(a_target_without_weight_is_not_read),
        cmocka_unit_test(a_new_network_overfits_a_few_positions),
    };
    return cmocka_run_group_tests(tests, compute_setup, compute_teardown);
}
