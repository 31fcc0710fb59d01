#include "base/random.h"
#include "go/network.h"
#include "support/support.h"
#include "task/go/exchange/example.h"

#include <string.h>

static uint64_t seen_by_zero(const hr_go_board *board) {
    hr_go_input input;
    hr_go_input_of(&(hr_go_shape){.architecture = HR_GO_ZERO, .size = board->size}, board, &input);
    return hr_go_input_key(&input, board->size);
}

static void rebuild(const hr_go_example *example, hr_go_board *board) {
    hr_go_record game;
    assert_ok(hr_go_example_game(example, &game, &test_error));
    assert_ok(hr_go_record_replay(&game, game.count, board, &test_error));
    hr_go_record_free(&game);
}

static void a_record_gives_back_its_position(void **state) {
    (void)state;
    hr_random random = {1};
    int kos = 0;
    for (int game = 0; game < 30; game++) {
        int size = 3 + game % 5;
        hr_go_board board, back;
        hr_go_start(&board, size, 7);
        if (game % 2)
            assert_ok(hr_go_set_up(&board, (uint8_t[49]){1, 0, 1}, HR_GO_WHITE, &test_error));
        for (int turn = 0; turn < 100; turn++) {
            uint16_t moves[HR_GO_MAX_MOVES];
            int move = moves[hr_random_between(&random, 0, hr_go_legal_moves(&board, moves) - 1)];
            hr_go_example example, read;
            hr_go_example_of(&board, &example);
            example.policy[move] = 1;
            example.result = (float)(turn % 3 - 1);
            hr_buf bytes = {0};
            size_t used;
            hr_go_example_append(&bytes, &example);
            assert_ok(
                hr_go_example_read(&read, (uint8_t *)bytes.data, bytes.size, &used, &test_error));
            require(used == bytes.size && read.result == example.result && read.policy[move] == 1);
            hr_buf_free(&bytes);

            rebuild(&read, &back);
            require(back.to_move == board.to_move && back.hash == board.hash);
            require(seen_by_zero(&back) == seen_by_zero(&board));
            assert_memory_equal(back.recent, board.recent, sizeof(int) * back.move_count);
            require(back.move_count > 0 || turn == 0 || board.passes > 0);
            for (int point = 0; point < size * size; point++) {
                require(hr_go_is_legal(&back, point) || !hr_go_is_legal(&board, point));
                kos += hr_go_is_playable(&back, point) && !hr_go_is_legal(&back, point);
            }
            hr_go_play(&board, move);
        }
    }
    require(kos > 10);
}

// Some writers leave out the history, or repeat the present in it.
static void a_history_need_not_be_a_game(void **state) {
    (void)state;
    hr_go_example example = {.size = 3, .to_move = HR_GO_WHITE, .past = {1, 1, 0x100, 0, 0x0c02}};
    hr_go_board board;
    rebuild(&example, &board);
    assert_memory_equal(board.stones, ((uint8_t[9]){1, 1, 2}), 9);
    require(board.to_move == HR_GO_WHITE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_record_gives_back_its_position),
        cmocka_unit_test(a_history_need_not_be_a_game),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
