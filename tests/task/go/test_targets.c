// From a game to its record and back, and on to the targets of its positions.
#include "base/random.h"
#include "support/support.h"
#include "task/go/samples.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SIZE = 3, POINTS = SIZE * SIZE, PASS = POINTS };

static const hr_go_shape shape = {.architecture = HR_GO_FAST, .size = SIZE, .planes = 16};
static const hr_go_value_mix outcome_only = {0, 1};

// Black takes the centre and the whole board, and wins by 8.5.
static hr_go_episode short_game(void) {
    static const int moves[] = {4, 0, 1, PASS, 3, PASS, PASS};
    hr_go_episode game = {
        .record = {.size = SIZE, .komi = 0.5F, .ending = HR_GO_BY_SCORE, .winner = HR_GO_BLACK},
        .has_owners = true};
    for (size_t i = 0; i < HR_COUNT(moves); i++)
        assert_ok(hr_go_record_add(&game.record, HR_GO_BLACK + i % 2, moves[i], &test_error));
    assert_ok(hr_go_episode_reserve(&game, game.record.count, &test_error));
    memset(game.owners, 1, POINTS);
    return game;
}

// Through the record. Frees the game.
static void expand(hr_go_episode *game, hr_go_value_mix mix, hr_go_sample *samples, size_t count) {
    hr_buf record = {0}, packed = {0};
    assert_ok(hr_go_episode_encode(game, &record, &test_error));
    hr_go_episode_free(game);
    assert_ok(hr_go_episode_decode(game, record.data, record.size, &test_error));
    assert_ok(hr_go_samples_append(&packed, game, &shape, mix, &test_error));
    assert_int_equal(hr_go_episode_samples(game), count);
    assert_int_equal(packed.size, count * hr_go_sample_size(SIZE));
    for (size_t i = 0; i < count; i++)
        hr_go_sample_expand(&samples[i], packed.data + i * hr_go_sample_size(SIZE), SIZE);
    hr_go_episode_free(game);
    hr_buf_free(&record);
    hr_buf_free(&packed);
}

static void expect_input(const hr_go_sample *sample, const hr_go_board *board) {
    hr_go_input input;
    hr_go_input_of(&shape, board, &input);
    assert_memory_equal(sample->input.planes, input.planes, POINTS * sizeof *input.planes);
    require(sample->input.komi == input.komi && sample->input.flags == input.flags);
}

static void test_targets_are_for_the_side_to_move(void **state) {
    (void)state;
    hr_go_episode game = short_game();
    game.lessons[0] = HR_GO_TEACHES_OUTCOME;
    game.lessons[1] = HR_GO_TEACHES_POLICY;
    game.lessons[2] = HR_GO_TEACHES_MOVE;
    hr_go_episode_policy(&game, 1)[0] = hr_go_share_of(0.75F);
    hr_go_episode_policy(&game, 1)[PASS] = hr_go_share_of(0.25F);
    hr_go_board boards[3];
    for (size_t i = 0; i < HR_COUNT(boards); i++)
        assert_ok(hr_go_record_replay(&game.record, i, &boards[i], &test_error));
    hr_go_sample samples[3];
    expand(&game, outcome_only, samples, 3);
    for (int i = 0; i < 3; i++) {
        float sign = i % 2 ? -1 : 1;
        expect_input(&samples[i], &boards[i]);
        require(samples[i].value == sign && samples[i].lead == 8.5F * sign);
        require(samples[i].ownership[0] == sign && samples[i].ownership[POINTS - 1] == sign);
        require(samples[i].value_weight == 1 && samples[i].area_weight == 1);
        require(samples[i].policy_weight == (i > 0) && samples[i].reply_weight == 1);
    }
    assert_near(samples[1].policy[0], 0.75, 1e-4);
    assert_near(samples[1].policy[PASS], 0.25, 1e-4);
    assert_memory_equal(samples[0].reply, samples[1].policy, (POINTS + 1) * sizeof(float));
    assert_near(samples[1].reply[1], 1, 1e-6);
    assert_near(samples[2].policy[1], 1, 1e-6);
    assert_near(samples[2].reply[PASS], 1, 1e-6);
}

static hr_go_episode searched_game(hr_go_ending ending) {
    hr_go_episode game = short_game();
    game.record.ending = ending;
    game.has_owners = false;
    game.lessons[0] = game.lessons[1] = game.lessons[3] = HR_GO_TEACHES_MOVE;
    game.values[0] = -0.5F;
    game.values[2] = 0.5F;
    return game;
}

static void test_the_value_mixes_the_outcome_with_later_searches(void **state) {
    (void)state;
    hr_go_sample samples[3];
    hr_go_episode game = searched_game(HR_GO_BY_RESIGNATION);
    expand(&game, (hr_go_value_mix){0.5, 2}, samples, 3);
    assert_near(samples[0].value, 0.5 + 0.5 * (-0.5 / 2 + 0.5 / 4 + 1.0 / 4), 1e-6);
    assert_near(samples[1].value, -(0.5 + 0.5 * (0.5 / 2 + 1.0 / 2)), 1e-6);
    require(samples[2].value == -1 && samples[2].area_weight == 0);
}

static void test_an_unfinished_game_teaches_no_outcome(void **state) {
    (void)state;
    hr_go_sample samples[3];
    hr_go_episode game = searched_game(HR_GO_UNFINISHED);
    expand(&game, (hr_go_value_mix){0, 2}, samples, 3);
    require(samples[0].value == 0 && samples[1].value == -0.5F && samples[1].value_weight == 1);
    require(samples[2].value_weight == 0 && samples[2].policy_weight == 1);
}

static void test_a_lone_position(void **state) {
    (void)state;
    hr_go_episode lone = {
        .record = {.size = SIZE, .komi = 2, .first = HR_GO_WHITE, .stones[5] = HR_GO_BLACK}};
    assert_ok(hr_go_episode_reserve(&lone, 0, &test_error));
    lone.lessons[0] = HR_GO_TEACHES_POLICY;
    lone.values[0] = 0.25F;
    hr_go_episode_policy(&lone, 0)[4] = 1;
    hr_go_board board;
    assert_ok(hr_go_record_replay(&lone.record, 0, &board, &test_error));
    hr_go_sample sample;
    expand(&lone, outcome_only, &sample, 1);
    expect_input(&sample, &board);
    require(sample.input.komi == 2 && sample.value == -0.25F && sample.policy[4] == 1);
    require(sample.reply_weight == 0 && sample.area_weight == 0);
}

static void draw_given(void *context, int index, hr_go_sample *sample) {
    *sample = ((const hr_go_sample *)context)[index];
}

static hr_go_sample turned_sample(int symmetry) {
    hr_go_episode game = short_game();
    for (size_t i = 0; i < game.record.count; i++)
        game.record.turns[i].move =
            (uint16_t)hr_go_transform(SIZE, symmetry, game.record.turns[i].move);
    game.owners[hr_go_transform(SIZE, symmetry, 5)] = -1;
    game.lessons[3] = HR_GO_TEACHES_POLICY;
    hr_go_episode_policy(&game, 3)[hr_go_transform(SIZE, symmetry, 7)] = 1;
    hr_go_sample sample;
    expand(&game, outcome_only, &sample, 1);
    sample.symmetry = 0;
    return sample;
}

static void test_a_symmetry_is_as_if_the_game_were_turned(void **state) {
    (void)state;
    hr_go_shape small = shape;
    small.blocks = 1, small.channels = 16;
    hr_go_network network;
    hr_pool *pool;
    hr_go_trainer *trainer;
    assert_ok(hr_go_network_plan(&network, small, &test_error) &&
              hr_weights_allocate(&network.weights, &test_error) &&
              hr_pool_open(&pool, 1, -1, &test_error) &&
              hr_go_trainer_open(&trainer, &network, hr_pool_team(pool, 0), &test_error));
    float *values = (float *)network.weights.data;
    hr_random random = {1};
    for (size_t i = 0; i < network.weights.size / sizeof(float); i++)
        values[i] = (float)(hr_random_uniform(&random) - 0.5) / 2;
    double losses[8][2], spread = 0;
    for (int symmetry = 0; symmetry < 8; symmetry++) {
        hr_go_sample pair[] = {turned_sample(symmetry), turned_sample(0)};
        pair[1].symmetry = (uint8_t)symmetry;
        hr_go_losses parts;
        for (int i = 0; i < 2; i++)
            losses[symmetry][i] = hr_go_trainer_run(trainer, values, 1, draw_given, &pair[i],
                                                    &(hr_go_losses){1, 1, 1, 1, 1}, NULL, &parts);
        assert_near(losses[symmetry][0], losses[symmetry][1], 1e-4);
        spread = fmax(spread, fabs(losses[symmetry][0] - losses[0][0]));
    }
    require(spread > 0.01);
    hr_go_trainer_close(trainer);
    hr_pool_close(pool);
    hr_go_network_free(&network);
}

static bool is_usable(const char *record, size_t size) {
    hr_go_episode game;
    hr_buf packed = {0};
    bool ok = hr_go_episode_decode(&game, record, size, &test_error) &&
              hr_go_samples_append(&packed, &game, &shape, outcome_only, &test_error);
    require(ok || hr_is_damage(&test_error) == !strstr(test_error.message, "newer"));
    hr_go_episode_free(&game);
    hr_buf_free(&packed);
    return ok;
}

static void test_a_broken_record_is_refused(void **state) {
    (void)state;
    hr_go_episode game = searched_game(HR_GO_BY_SCORE);
    game.lessons[2] = HR_GO_TEACHES_POLICY;
    hr_buf record = {0};
    assert_ok(hr_go_episode_encode(&game, &record, &test_error));
    for (size_t size = 0; size <= record.size; size++)
        require(is_usable(record.data, size) == (size == record.size));
    hr_random random = {1};
    for (int round = 0; round < 3000; round++) {
        char *byte = record.data + hr_random_between(&random, 0, (int64_t)record.size - 1);
        char former = *byte;
        *byte = (char)hr_random_between(&random, 0, round % 2 ? 255 : 20);
        is_usable(record.data, record.size);
        *byte = former;
    }
    record.data[record.size - 1]++;
    assert_fails(is_usable(record.data, record.size), "use a newer Headrace");
    game.record.turns[1].move = 4;
    hr_buf_truncate(&record, 0);
    assert_ok(hr_go_episode_encode(&game, &record, &test_error));
    assert_fails(is_usable(record.data, record.size), "move 2 is illegal");
    hr_go_episode_free(&game);
    hr_buf_free(&record);
}

static void test_a_game_of_too_many_moves_is_refused(void **state) {
    (void)state;
    hr_go_episode game = {.record.size = 2};
    hr_buf record = {0};
    assert_ok(hr_go_episode_reserve(&game, HR_GO_MAX_TURNS + 1, &test_error));
    while (game.record.count <= HR_GO_MAX_TURNS)
        game.record.turns[game.record.count++] = (hr_go_turn){4, HR_GO_BLACK};
    assert_fails(hr_go_episode_encode(&game, &record, &test_error), "10001 moves");
    hr_go_episode_free(&game);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_targets_are_for_the_side_to_move),
        cmocka_unit_test(test_the_value_mixes_the_outcome_with_later_searches),
        cmocka_unit_test(test_an_unfinished_game_teaches_no_outcome),
        cmocka_unit_test(test_a_lone_position),
        cmocka_unit_test(test_a_game_of_too_many_moves_is_refused),
        cmocka_unit_test(test_a_symmetry_is_as_if_the_game_were_turned),
        cmocka_unit_test(test_a_broken_record_is_refused),
    };
    return hr_kernels_init(&test_error) ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
}
