#include "support/go_networks.h"

#include <math.h>

float *go_values(const hr_go_network *network) {
    return (float *)network->weights.data;
}

hr_go_network random_go_network(hr_go_shape shape, uint64_t seed) {
    hr_go_network network;
    assert_ok(hr_go_network_plan(&network, shape, &test_error));
    assert_ok(hr_weights_allocate(&network.weights, &test_error));
    hr_go_network_initialize(&network, go_values(&network), seed);
    hr_random random = {seed};
    for (size_t i = 0; i < network.weights.count; i++) {
        const hr_tensor *tensor = &network.weights.tensors[i];
        float reach = tensor->rows ? 1 / sqrtf((float)tensor->cols) : 0.1F;
        for (int row = 0; row < hr_max(1, tensor->rows); row++) {
            for (int col = 0; col < tensor->cols; col++) {
                if (i > 0 ||
                    col % hr_round_up(network.shape.planes, HR_PANEL) < network.shape.planes)
                    *tensor_value(tensor, network.weights.data, row, col) +=
                        reach * random_float(&random);
            }
        }
    }
    return network;
}

void random_go_board(hr_go_board *board, int size, hr_random *random) {
    hr_go_start(board, size, (float)random_int(random, -4, 15) / 2);
    for (int left = random_int(random, 1, 2 * size * size); left > 0; left--) {
        uint16_t moves[HR_GO_MAX_MOVES];
        int count = hr_go_legal_moves(board, moves);
        hr_go_play(board, moves[random_int(random, 0, count - 1)]);
    }
}

static void random_policy(float *policy, int moves, hr_random *random) {
    for (int i = 0; i < 4; i++)
        policy[random_int(random, 0, moves - 1)] += 0.2F;
    policy[moves - 1] += 0.2F;
}

hr_go_sample *random_go_samples(const hr_go_shape *shape, int count, uint64_t seed) {
    hr_go_sample *samples = borrow(count, sizeof *samples);
    hr_random random = {seed};
    int points = shape->size * shape->size;
    for (hr_go_sample *sample = samples; sample < samples + count; sample++) {
        hr_go_board board;
        random_go_board(&board, shape->size, &random);
        hr_go_input_of(shape, &board, &sample->input);
        sample->symmetry = (uint8_t)random_int(&random, 0, 7);
        random_policy(sample->policy, points + 1, &random);
        random_policy(sample->reply, points + 1, &random);
        sample->value = random_float(&random);
        sample->lead = (float)points * random_float(&random);
        for (int point = 0; point < points; point++)
            sample->ownership[point] = (int8_t)random_int(&random, -1, 1);
        sample->policy_weight = 1 + random_float(&random) / 2;
        sample->reply_weight = 1 + random_float(&random) / 2;
        sample->value_weight = 1 + random_float(&random) / 2;
        sample->area_weight = 1 + random_float(&random) / 2;
    }
    return samples;
}

void draw_go_sample(void *samples, int index, hr_go_sample *sample) {
    *sample = ((const hr_go_sample *)samples)[index];
}

hr_go_output *run_go_network(const hr_go_network *network, int size, const hr_go_input *inputs,
                             const uint8_t *symmetries, int count) {
    hr_go_output *outputs = borrow(count, sizeof *outputs);
    hr_go_prepared *prepared;
    hr_go_runner *runner;
    assert_ok(hr_go_prepared_open(&prepared, network, size, &test_error));
    assert_ok(hr_go_runner_open(&runner, network, size, &test_error));
    hr_go_prepared_update(prepared, go_values(network));
    hr_go_run(runner, prepared, inputs, symmetries, count, true, outputs);
    hr_go_runner_close(runner);
    hr_go_prepared_close(prepared);
    return outputs;
}
