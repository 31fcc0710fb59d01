#include "go/game.h"
#include "support/support.h"

#include <math.h>

static const hr_search_method methods[] = {HR_SEARCH_PUCT, HR_SEARCH_GUMBEL};

// Rows from A1, with X for Black.
static void set_up(hr_go_board *board, int size, float komi, const char *points,
                   hr_go_color to_move) {
    uint8_t stones[HR_GO_MAX_POINTS] = {0};
    for (int i = 0; i < size * size; i++)
        stones[i] = points[i] == 'X' ? HR_GO_BLACK : points[i] == 'O' ? HR_GO_WHITE : HR_GO_EMPTY;
    hr_go_start(board, size, komi);
    assert_ok(hr_go_set_up(board, stones, to_move, &test_error));
}

// A network that likes all points alike, and always gives Black the same value.
typedef struct {
    float pass_logit, black_value;
} opinion;

static hr_search_report search_board(const hr_go_board *board, hr_search_options options,
                                     opinion network, hr_move_report *moves) {
    static const hr_go_preferences preferences = {.lead_share = 0.1F};
    static hr_go_board reached;
    hr_game game = hr_go_game(board->size, &preferences);
    hr_search *search;
    assert_ok(hr_search_open(&search, &game, hr_search_bytes(&game, options.visits), &test_error));
    hr_search_set_root(search, board);
    hr_search_begin(search, &options);
    float logits[HR_GO_MAX_MOVES] = {0};
    logits[hr_go_pass(board)] = network.pass_logit;
    hr_leaf leaf = {.state = &reached};
    while (hr_search_select(search, &leaf) == HR_LEAF_READY)
        hr_search_finish(search, &leaf, logits,
                         reached.to_move == HR_GO_BLACK ? network.black_value
                                                        : -network.black_value);
    hr_search_report report = hr_search_results(search, moves);
    hr_search_close(search);
    return report;
}

// Only the middle of the three points makes two eyes, or kills.
static void finds_the_vital_point(void **state) {
    (void)state;
    for (int i = 0; i < 4; i++) {
        hr_go_board board;
        set_up(&board, 6, -10.5F,
               "...XOO"
               "XXXXO."
               "XXXXOO"
               "XXXXO."
               "OOOOOO"
               "OOOOOO",
               i & 2 ? HR_GO_BLACK : HR_GO_WHITE);
        hr_move_report moves[HR_GO_MAX_MOVES];
        search_board(&board, hr_search_defaults(methods[i % 2], 20000), (opinion){0}, moves);
        assert_int_equal(moves[0].move, 1);
        require(moves[0].value > moves[1].value + 0.5F);
    }
}

static void takes_the_middle_of_three_by_three(void **state) {
    (void)state;
    hr_go_board board;
    hr_go_start(&board, 3, 8.5F); // no other move wins the whole board
    hr_move_report moves[HR_GO_MAX_MOVES];
    search_board(&board, hr_search_defaults(HR_SEARCH_PUCT, 50000), (opinion){0}, moves);
    assert_int_equal(moves[0].move, 4);
}

static void passes_by_the_score_whatever_the_network_says(void **state) {
    (void)state;
    for (int i = 0; i < 4; i++) {
        bool ahead = i & 2;
        hr_go_board board;
        set_up(&board, 3, ahead ? 0.5F : 9.5F, "....X....", HR_GO_WHITE);
        hr_go_play(&board, hr_go_pass(&board));
        hr_move_report moves[HR_GO_MAX_MOVES];
        opinion wrong = ahead ? (opinion){-30, -0.5F} : (opinion){30, 0.5F};
        search_board(&board, hr_search_defaults(methods[i % 2], 8), wrong, moves);
        assert_int_equal(moves[0].move == hr_go_pass(&board), ahead);
    }
}

static void sees_that_a_pass_lets_the_opponent_end_the_game(void **state) {
    (void)state;
    hr_go_board board;
    set_up(&board, 3, 9.5F, "....X....", HR_GO_BLACK);
    hr_move_report moves[HR_GO_MAX_MOVES];
    int count =
        search_board(&board, hr_search_defaults(HR_SEARCH_GUMBEL, 4), (opinion){3, 0.9F}, moves)
            .move_count;
    for (int i = 0; i < count; i++)
        if (moves[i].move == hr_go_pass(&board))
            require(i > 0 && moves[i].value < -0.9F && moves[i].target < moves[i].prior / 5);
}

static void searches_on_after_two_passes(void **state) {
    (void)state;
    hr_go_board board;
    hr_go_start(&board, 3, 0.5F);
    hr_go_play(&board, 9);
    hr_go_play(&board, 9);
    hr_move_report moves[HR_GO_MAX_MOVES];
    hr_search_report report =
        search_board(&board, hr_search_defaults(HR_SEARCH_PUCT, 50), (opinion){0}, moves);
    require(report.visits == 50 && report.move_count == 10 && moves[0].move != 9);
}

static void spares_eyes_if_asked(void **state) {
    (void)state;
    hr_go_board board;
    set_up(&board, 3, 0, ".XXXXXX..", HR_GO_BLACK);
    for (int spare = 0; spare < 2; spare++) {
        hr_go_preferences preferences = {.spare_eyes = spare};
        uint16_t moves[HR_GO_MAX_MOVES];
        int count = hr_go_game(3, &preferences).moves(&preferences, &board, moves);
        require(count == 4 - spare && moves[0] == (spare ? 7 : 0) && moves[count - 1] == 9);
    }
}

static void any_win_is_worth_more_than_any_loss(void **state) {
    (void)state;
    hr_go_preferences preferences = {.lead_share = 0.3F};
    float last = 0;
    for (int halves = 1; halves < 1000; halves++) {
        float utility = hr_go_utility(&preferences, 9, 1, (float)halves / 2);
        require(utility > last && utility < 1);
        assert_near(hr_go_utility(&preferences, 9, -1, (float)-halves / 2), -utility, 0);
        last = utility;
    }
    assert_near(hr_go_utility(&(hr_go_preferences){0}, 9, 0.25F, NAN), 0.25, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_the_vital_point),
        cmocka_unit_test(takes_the_middle_of_three_by_three),
        cmocka_unit_test(passes_by_the_score_whatever_the_network_says),
        cmocka_unit_test(sees_that_a_pass_lets_the_opponent_end_the_game),
        cmocka_unit_test(searches_on_after_two_passes),
        cmocka_unit_test(spares_eyes_if_asked),
        cmocka_unit_test(any_win_is_worth_more_than_any_loss),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
