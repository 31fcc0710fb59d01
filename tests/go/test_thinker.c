#include "go/thinker.h"
#include "kernel/kernel.h"
#include "support/go_networks.h"

#include <math.h>

typedef struct {
    hr_go_network network;
    hr_pool *pool;
    hr_go_thinker *thinker;
    hr_go_board board;
    hr_go_thought thought;
} player;

static player self;

static void open_player(hr_go_architecture architecture, int threads, size_t memory) {
    hr_go_shape shape = {
        .architecture = architecture, .blocks = 1, .channels = 16, .size = 5, .komi = 7.5F};
    self = (player){0};
    assert_ok(hr_kernels_init(&test_error));
    self.network = random_go_network(shape, 1);
    assert_ok(hr_pool_open(&self.pool, threads, -1, &test_error));
    assert_ok(hr_go_thinker_open(&self.thinker, &self.network,
                                 (hr_go_thinker_options){.memory = memory},
                                 hr_pool_team(self.pool, 0), &test_error));
    hr_go_start(&self.board, 5, 7.5F);
}

static void close_player(void) {
    hr_go_thinker_close(self.thinker);
    hr_pool_close(self.pool);
    hr_go_network_free(&self.network);
}

// Returns the root's visits.
static int think(int visits, double seconds) {
    assert_ok(hr_go_thinker_set_board(self.thinker, &self.board, &test_error));
    hr_go_think(self.thinker, visits, seconds, &self.thought);
    int below = 0;
    for (int i = 0; i < self.thought.root.move_count; i++) {
        require(hr_go_is_legal(&self.board, self.thought.moves[i].move));
        below += self.thought.moves[i].visits;
    }
    require(self.thought.root.solved || below == self.thought.root.visits - 1);
    return self.thought.root.visits;
}

static void plays_whole_games_on_any_threads(void **state) {
    (void)state;
    for (int threads = 1; threads <= 3; threads++) {
        open_player(HR_GO_FAST, threads, 1 << 20);
        while (self.board.passes < 2 && self.board.move_count < 60) {
            assert_int_equal(think(100, INFINITY), 100);
            hr_go_play(&self.board, self.thought.moves[0].move);
        }
        close_player();
    }
}

static void keeps_the_tree_only_for_the_same_game(void **state) {
    (void)state;
    open_player(HR_GO_FAST, 1, 1 << 22);
    think(1500, INFINITY);
    assert_int_equal(think(1, INFINITY), 1500);
    assert_int_equal(self.thought.evaluations, 0);
    uint16_t line[2];
    assert_int_equal(
        hr_search_line(hr_go_thinker_search(self.thinker), self.thought.moves[0].move, line, 2), 2);
    hr_go_play(&self.board, line[0]);
    hr_go_play(&self.board, line[1]);
    require(think(1, INFINITY) > 1);

    think(300, INFINITY);
    int kept = self.thought.moves[0].visits;
    hr_go_play(&self.board, self.thought.moves[0].move);
    assert_int_equal(think(1, INFINITY), kept);

    think(50, INFINITY);
    self.board.komi = 0.5F;
    assert_int_equal(think(1, INFINITY), 1);
    think(50, INFINITY);
    self.board.to_move = hr_go_other(self.board.to_move);
    assert_int_equal(think(1, INFINITY), 1);
    close_player();
}

static void remembers_evaluations_after_an_undo(void **state) {
    (void)state;
    open_player(HR_GO_FAST, 1, 1 << 24);
    think(100, INFINITY);
    require(self.thought.evaluations > 90);
    hr_go_play(&self.board, 12);
    think(1, INFINITY);
    hr_go_start(&self.board, 5, 7.5F);
    assert_int_equal(think(40, INFINITY), 40);
    require(self.thought.evaluations < 5);
    close_player();
}

static void stops_for_time_and_for_memory(void **state) {
    (void)state;
    open_player(HR_GO_FAST, 2, 100000);
    require(think(INT32_MAX, 0) < 4 && self.thought.root.move_count == 26);
    require(think(INT32_MAX, INFINITY) < 500 && self.thought.root.full);
    close_player();

    // Black's only move is the pass that ends the game, so no visit needs the network.
    open_player(HR_GO_FAST, 2, 100000);
    hr_go_start(&self.board, 2, 0.5F);
    const uint8_t stones[HR_GO_MAX_POINTS] = {HR_GO_BLACK, 0, 0, HR_GO_BLACK};
    assert_ok(hr_go_set_up(&self.board, stones, HR_GO_WHITE, &test_error));
    hr_go_play(&self.board, 4);
    require(think(INT32_MAX, 0.001) < INT32_MAX && self.thought.root.solved);
    close_player();
}

static void refuses_a_size_and_plays_on(void **state) {
    (void)state;
    open_player(HR_GO_ZERO, 1, 1 << 20);
    think(20, INFINITY);
    static hr_go_board larger;
    hr_go_start(&larger, 7, 7.5F);
    assert_fails(hr_go_thinker_set_board(self.thinker, &larger, &test_error), "7");
    assert_int_equal(think(1, INFINITY), 20);
    close_player();
}

static void judges_alike_from_every_side(void **state) {
    (void)state;
    open_player(HR_GO_FAST, 1, 1 << 20);
    hr_go_output outputs[8];
    for (int symmetry = 0; symmetry < 8; symmetry++) {
        hr_go_start(&self.board, 6, 7.5F);
        hr_go_play(&self.board, hr_go_transform(6, symmetry, 8));
        think(1, INFINITY);
        hr_go_thinker_judge(self.thinker, &outputs[symmetry]);
        assert_near(outputs[symmetry].value, outputs[0].value, 1e-4);
        for (int point = 0; point < 36; point++) {
            int moved = hr_go_transform(6, symmetry, point);
            assert_near(outputs[symmetry].logits[moved], outputs[0].logits[point], 1e-4);
            assert_near(outputs[symmetry].ownership[moved], outputs[0].ownership[point], 1e-4);
        }
    }
    require(outputs[0].ownership[8] != outputs[0].ownership[35]);
    close_player();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plays_whole_games_on_any_threads),
        cmocka_unit_test(keeps_the_tree_only_for_the_same_game),
        cmocka_unit_test(remembers_evaluations_after_an_undo),
        cmocka_unit_test(stops_for_time_and_for_memory),
        cmocka_unit_test(refuses_a_size_and_plays_on),
        cmocka_unit_test(judges_alike_from_every_side),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
