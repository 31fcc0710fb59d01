// go_remote HOST:PORT fast|zero: how far an evaluator's outputs lie from those computed here, on
// the positions of a random game, under every symmetry and for several sets of weights in turn.
#include "base/random.h"
#include "go/remote.h"

#include <math.h>
#include <stdio.h>

enum { SIZE = 7, POSITIONS = 21, ROUNDS = 5 };

static hr_go_input inputs[POSITIONS];
static uint8_t symmetries[POSITIONS];
static hr_go_output ours[POSITIONS], theirs[POSITIONS];
static hr_go_board board;
static double largest_gap, largest_output;

static void play(const hr_go_shape *shape) {
    hr_random draw = {1};
    hr_go_start(&board, SIZE, shape->komi);
    for (int i = 0; i < POSITIONS; i++) {
        uint16_t moves[HR_GO_MAX_MOVES];
        hr_go_play(&board,
                   moves[hr_random_between(&draw, 0, hr_go_legal_moves(&board, moves) - 2)]);
        hr_go_input_of(shape, &board, &inputs[i]);
        symmetries[i] = (uint8_t)(i % 8);
    }
}

static void compare(double own, double other) {
    largest_gap = fmax(largest_gap, fabs(own - other));
    largest_output = fmax(largest_output, fabs(own));
}

static bool run_round(hr_go_network *network, hr_go_prepared *prepared, hr_go_runner *runner,
                      hr_go_remote *remote, uint64_t key, hr_error *err) {
    float *values = (float *)network->weights.data;
    hr_random draw = {key};
    hr_buf file = {0};
    for (size_t i = 0; i < network->weights.size / sizeof *values; i++)
        values[i] = (float)(hr_random_uniform(&draw) - 0.48) / 4;
    hr_go_prepared_update_exactly(prepared, values);
    hr_go_run(runner, prepared, inputs, symmetries, POSITIONS, false, ours);
    bool ok = hr_weights_append(&network->weights, values, &(hr_write_options){.type = HR_F32},
                                &file, err) &&
              hr_go_remote_run(remote, key, &file, inputs, symmetries, POSITIONS, theirs, err);
    hr_buf_free(&file);
    for (int i = 0; i < POSITIONS; i++) {
        for (int move = 0; move <= SIZE * SIZE; move++)
            compare(ours[i].logits[move], theirs[i].logits[move]);
        compare(ours[i].value, theirs[i].value);
        compare(ours[i].lead, theirs[i].lead);
    }
    return ok;
}

int main(int argc, char **argv) {
    if (argc != 3)
        return HR_BAD_INPUT;
    hr_go_shape shape = {strcmp(argv[2], "zero") == 0 ? HR_GO_ZERO : HR_GO_FAST, 3, 16, SIZE,
                         .komi = 6.5F};
    hr_go_network network = {0};
    hr_go_prepared *prepared = NULL;
    hr_go_runner *runner = NULL;
    hr_go_remote remote = {argv[1], &network.shape, .fd = -1};
    hr_error err;
    bool ok = hr_kernels_init(&err) && hr_go_network_plan(&network, shape, &err) &&
              hr_weights_allocate(&network.weights, &err) &&
              hr_go_prepared_open(&prepared, &network, SIZE, &err) &&
              hr_go_runner_open(&runner, &network, SIZE, &err) &&
              hr_go_remote_connect(&remote, &err);
    if (ok)
        play(&network.shape);
    static const uint64_t keys[ROUNDS] = {1, 2, 1, 3, 2};
    for (int i = 0; ok && i < ROUNDS; i++)
        ok = run_round(&network, prepared, runner, &remote, keys[i], &err);
    if (ok)
        printf("{\"largest_gap\": %g, \"largest_output\": %g}\n", largest_gap, largest_output);
    else
        fprintf(stderr, "%s\n", err.message);
    hr_go_remote_close(&remote);
    hr_go_runner_close(runner);
    hr_go_prepared_close(prepared);
    hr_go_network_free(&network);
    return ok ? HR_OK : (int)err.status;
}
