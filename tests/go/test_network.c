#include "go/record.h"
#include "support/go_networks.h"

#include <math.h>

static const hr_go_shape fast = {HR_GO_FAST, .blocks = 3, .channels = 16, .size = 5};
static const hr_go_shape zero = {HR_GO_ZERO, .blocks = 2, .channels = 16, .size = 5};

static void play(hr_go_board *board, const char *moves) {
    for (const char *at = moves; *at; at += at[2] ? 3 : 2)
        hr_go_play(board, at[0] == '-'
                              ? hr_go_pass(board)
                              : hr_go_vertex_parse(board->size, (char[]){at[0], at[1], 0}));
}

static uint32_t planes_at(const hr_go_input *input, const char *vertex) {
    return input->planes[hr_go_vertex_parse(5, vertex)];
}

// Stored networks depend on these bits.
static void fast_sees_liberties_area_ko_and_two_moves(void **state) {
    (void)state;
    hr_go_board board;
    hr_go_input input;
    hr_go_start(&board, 5, 6.5F);
    play(&board, "A2 B2 B3 C3 B1 C1 E5 D2 C2"); // Black has just taken a ko at B2
    hr_go_input_of(&fast, &board, &input);
    assert_int_equal(planes_at(&input, "C2"), 1 << 5 | 1 << 6 | 1 << 12);
    assert_int_equal(planes_at(&input, "E5"), 1 << 5 | 1 << 7);
    assert_int_equal(planes_at(&input, "B3"), 1 << 5 | 1 << 8);
    assert_int_equal(planes_at(&input, "C1"), 1 << 1 | 1 << 2);
    assert_int_equal(planes_at(&input, "C3"), 1 << 1 | 1 << 3);
    assert_int_equal(planes_at(&input, "D2"), 1 << 1 | 1 << 4 | 1 << 13);
    assert_int_equal(planes_at(&input, "B2"), 1 << 10 | 1 << 11);
    assert_int_equal(planes_at(&input, "A1"), 1 << 10);
    assert_int_equal(planes_at(&input, "E1"), 0);
    assert_int_equal(input.flags, 1);
    assert_near(input.komi, 6.5, 0);

    play(&board, "D3 B4 --");
    hr_go_input_of(&fast, &board, &input);
    assert_int_equal(planes_at(&input, "B4"), 1 << 1 | 1 << 13);
    assert_int_equal(planes_at(&input, "A1"), 1 << 9);
    assert_int_equal(input.flags, 1 | 1 << 14);
    assert_near(input.komi, -6.5, 0);
}

static void zero_sees_eight_positions_from_the_start_on(void **state) {
    (void)state;
    hr_go_board board;
    hr_go_input input;
    hr_go_start(&board, 5, 0);
    assert_ok(hr_go_set_up(&board, (uint8_t[25]){[12] = HR_GO_BLACK}, HR_GO_WHITE, &test_error));
    play(&board, "A1 A2 E5 B1");
    hr_go_input_of(&zero, &board, &input);
    assert_int_equal(planes_at(&input, "C3"), 0x1f00);
    assert_int_equal(planes_at(&input, "A1"), 0x000e);
    assert_int_equal(planes_at(&input, "B1"), 0x0100);
    assert_int_equal(input.flags, 0);
    hr_go_input_of(&(hr_go_shape){HR_GO_ZERO, .planes = 18}, &board, &input);
    assert_int_equal(input.flags, 1 << 17);
    play(&board, "E4 D1 E3 D2 --");
    hr_go_input_of(&zero, &board, &input);
    assert_int_equal(planes_at(&input, "C3"), 0x00ff);
    assert_int_equal(input.flags, 1 << 16);
}

static uint64_t key_after(const char *moves, float komi) {
    hr_go_board board;
    hr_go_input input;
    memset(&input, moves[0], sizeof input);
    hr_go_start(&board, 5, komi);
    play(&board, moves);
    hr_go_input_of(&fast, &board, &input);
    return hr_go_input_key(&input, 5);
}

static void keys_differ_only_where_inputs_do(void **state) {
    (void)state;
    uint64_t key = key_after("A1 B2 C3 D4 E5 E1", 7);
    require(key == key_after("C3 D4 A1 B2 E5 E1", 7));
    require(key != key_after("A1 B2 C3 E1 E5 D4", 7));
    require(key != key_after("A1 B2 C3 D4 E5 E1", 7.5F));
    require(key_after("A1 B2", 0) == key_after("A1 B2", -0.0F));
}

static hr_go_input *random_inputs(const hr_go_shape *shape, int size, int count) {
    hr_go_input *inputs = borrow(count, sizeof *inputs);
    hr_random random = {size};
    for (int i = 0; i < count; i++) {
        hr_go_board board;
        random_go_board(&board, size, &random);
        hr_go_input_of(shape, &board, &inputs[i]);
    }
    return inputs;
}

static void check_symmetries(hr_go_shape shape, int size) {
    hr_go_network network = random_go_network(shape, 1);
    int points = size * size;
    hr_go_input *input = random_inputs(&network.shape, size, 1), turned = *input;
    const hr_go_output *plain = run_go_network(&network, size, input, NULL, 1);
    for (uint8_t symmetry = 1; symmetry < 8; symmetry++) {
        for (int point = 0; point < points; point++)
            turned.planes[hr_go_transform(size, symmetry, point)] = input->planes[point];
        const hr_go_output *expected = run_go_network(&network, size, &turned, NULL, 1);
        const hr_go_output *output = run_go_network(&network, size, input, &symmetry, 1);
        assert_same_bits(output->value, expected->value);
        assert_same_bits(output->lead, expected->lead);
        for (int move = 0; move <= points; move++) {
            int there = hr_go_transform(size, symmetry, move);
            assert_same_bits(output->logits[move], expected->logits[there]);
            if (move < points)
                assert_same_bits(output->ownership[move], expected->ownership[there]);
        }
        require(output->logits[0] != plain->logits[0]);
    }
    hr_go_network_free(&network);
}

static void a_symmetry_turns_the_input_and_turns_the_output_back(void **state) {
    (void)state;
    check_symmetries(fast, 6);
    check_symmetries(zero, 5);
}

static void check_batches(hr_go_shape shape, int size, int count) {
    hr_go_network network = random_go_network(shape, 2);
    hr_go_input *inputs = random_inputs(&network.shape, size, count);
    const hr_go_output *together = run_go_network(&network, size, inputs, NULL, count);
    hr_go_prepared *prepared;
    hr_go_runner *runner;
    assert_ok(hr_go_prepared_open(&prepared, &network, size, &test_error));
    assert_ok(hr_go_runner_open(&runner, &network, size, &test_error));
    hr_go_prepared_update(prepared, go_values(&network));
    memset(go_values(&network), 0, network.weights.size);
    for (int i = 0; i < count; i++) {
        hr_go_output alone;
        hr_go_run(runner, prepared, &inputs[i], NULL, 1, false, &alone);
        assert_memory_equal(alone.logits, together[i].logits, (size * size + 1) * sizeof(float));
        assert_same_bits(alone.value, together[i].value);
        assert_same_bits(alone.lead, together[i].lead);
        require(isfinite(alone.logits[0]) && fabsf(alone.value) < 1);
        require(shape.architecture == HR_GO_FAST || (alone.lead == 0 && !together[i].ownership[0]));
    }
    hr_go_runner_close(runner);
    hr_go_prepared_close(prepared);
    hr_go_network_free(&network);
}

static void an_output_does_not_depend_on_its_batch(void **state) {
    (void)state;
    for (int size = HR_GO_MIN_SIZE; size <= HR_GO_MAX_SIZE; size++)
        check_batches(fast, size, size < 8 ? 53 : 3);
    check_batches(zero, 5, 29);
    check_batches((hr_go_shape){HR_GO_FAST, .blocks = 1, .channels = 48, .size = 9}, 9, 13);
}

static void sixteen_bits_change_outputs_little(void **state) {
    (void)state;
    for (int size = 7; size <= 9; size++) {
        hr_go_network network =
            random_go_network((hr_go_shape){HR_GO_FAST, 3, 48, .size = size}, 8);
        hr_go_input *input = random_inputs(&network.shape, size, 1);
        hr_go_prepared *prepared;
        hr_go_runner *runner;
        assert_ok(hr_go_prepared_open(&prepared, &network, size, &test_error));
        assert_ok(hr_go_runner_open(&runner, &network, size, &test_error));
        hr_go_output rounded, exact;
        hr_go_prepared_update(prepared, go_values(&network));
        hr_go_run(runner, prepared, input, NULL, 1, false, &rounded);
        hr_go_prepared_update_exactly(prepared, go_values(&network));
        hr_go_run(runner, prepared, input, NULL, 1, false, &exact);
        assert_near(rounded.value, exact.value, 0.01);
        for (int move = 0; move <= size * size; move++)
            assert_near(rounded.logits[move], exact.logits[move], 0.03);
        hr_go_runner_close(runner);
        hr_go_prepared_close(prepared);
        hr_go_network_free(&network);
    }
}

static void a_new_network_has_next_to_no_opinion(void **state) {
    (void)state;
    for (hr_go_architecture kind = HR_GO_FAST; kind <= HR_GO_ZERO; kind++) {
        hr_go_network network =
            random_go_network((hr_go_shape){kind, .blocks = 12, .channels = 16, .size = 5}, 3);
        hr_go_network_initialize(&network, go_values(&network), 3);
        const hr_go_output *output =
            run_go_network(&network, 5, random_inputs(&network.shape, 5, 1), NULL, 1);
        require(output->value != 0 && fabsf(output->value) < 0.2F);
        for (int move = 0; move <= 25; move++)
            assert_near(output->logits[move], 0, 0.2);
        hr_go_network_free(&network);
    }
}

static void check_refused(hr_go_shape shape, const char *words) {
    hr_go_network network;
    assert_fails(hr_go_network_plan(&network, shape, &test_error), words);
    hr_go_network_free(&network);
}

static void impossible_shapes_and_sizes_are_refused(void **state) {
    (void)state;
    check_refused((hr_go_shape){.blocks = 0, .channels = 16, .size = 5}, "0 blocks");
    check_refused((hr_go_shape){.blocks = 1, .channels = 24, .size = 5}, "multiple of 16");
    check_refused((hr_go_shape){.blocks = 1, .channels = 16, .size = 20}, "size 20");
    check_refused((hr_go_shape){.blocks = 1, .channels = 16, .size = 5, .planes = 18}, "not 18");
    hr_go_network network = random_go_network(zero, 4);
    hr_go_prepared *prepared;
    hr_go_runner *runner;
    assert_fails(hr_go_prepared_open(&prepared, &network, 9, &test_error), "only on 5x5");
    assert_fails(hr_go_runner_open(&runner, &network, 4, &test_error), "not on 4x4");
    hr_go_network_free(&network);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fast_sees_liberties_area_ko_and_two_moves),
        cmocka_unit_test(zero_sees_eight_positions_from_the_start_on),
        cmocka_unit_test(keys_differ_only_where_inputs_do),
        cmocka_unit_test(a_symmetry_turns_the_input_and_turns_the_output_back),
        cmocka_unit_test(an_output_does_not_depend_on_its_batch),
        cmocka_unit_test(sixteen_bits_change_outputs_little),
        cmocka_unit_test(a_new_network_has_next_to_no_opinion),
        cmocka_unit_test(impossible_shapes_and_sizes_are_refused),
    };
    return cmocka_run_group_tests(tests, compute_setup, compute_teardown);
}
