#include "go/gtp/status.h"
#include "support/support.h"

#include <ctype.h>
#include <string.h>

static hr_go_board board;
static hr_go_status status;
static const float no_belief[HR_GO_MAX_POINTS];

// Small letters are dead, and S and s are Black's and White's stones in seki.
static void judge(int size, float komi, const char *drawing) {
    uint8_t stones[HR_GO_MAX_POINTS] = {0};
    for (int point = 0; point < size * size; point++)
        if (drawing[point] != '.')
            stones[point] = strchr("XxS", drawing[point]) ? HR_GO_BLACK : HR_GO_WHITE;
    hr_go_start(&board, size, komi);
    assert_ok(hr_go_set_up(&board, stones, HR_GO_BLACK, &test_error));
    hr_go_status_of(&board, no_belief, &status);
    for (int point = 0; point < size * size; point++) {
        int mark = (uint8_t)drawing[point];
        hr_go_fate fate = islower(mark) ? HR_GO_DEAD : HR_GO_ALIVE;
        if (mark == '.' || toupper(mark) == 'S')
            fate = mark == '.' ? HR_GO_NO_STONE : HR_GO_SEKI;
        assert_int_equal(status.fates[point], fate);
    }
}

// Black has 28 points to 21, but only 14 until it captures.
static const char finished[] = "..XXOO."
                               ".oXXO.."
                               "..XXOO."
                               "..XXO.."
                               "..XXOO."
                               ".oXXO.."
                               "..XXOO.";

static void test_dead_stones_and_the_score(void **state) {
    (void)state;
    judge(7, 0.5F, finished);
    require(status.lead == 6.5F && status.settled);
    judge(7, 0,
          "......."
          "......."
          "..X.O.."
          "......."
          "..X.O.."
          "......."
          ".......");
    require(status.lead == 0 && !status.settled);
}

static void test_seki(void **state) {
    (void)state;
    judge(7, 0,
          ".SSS.sX"
          "ssssssX"
          "XXXXXXX"
          "X.X.X.X"
          "XXXXXXX"
          "OOOOOOO"
          "O.O.O.O");
    require(status.lead == 5 && status.settled);
}

static void test_a_sure_network_overrules_playouts_but_no_proof(void **state) {
    (void)state;
    judge(7, 0.5F, finished);
    float belief[HR_GO_MAX_POINTS];
    for (int point = 0; point < 49; point++)
        belief[point] = -0.9F;
    hr_go_status_of(&board, belief, &status);
    assert_int_equal(status.fates[8], HR_GO_ALIVE);

    judge(3, 0, ".X.XXX.X.");
    hr_go_status_of(&board, belief, &status);
    require(status.lead == 9);
}

static bool passes(hr_go_manner manner, bool search_passes, float value) {
    return hr_go_should_pass(&board, &status, manner, search_passes, value);
}

static void test_passing(void **state) {
    (void)state;
    judge(7, 0.5F, finished);
    require(!passes(HR_GO_PASS_SAFELY, true, 1) && !passes(HR_GO_PASS_LAST, true, 1));
    require(passes(HR_GO_PASS_EARLY, false, 1));
    board.to_move = HR_GO_WHITE; // who wins only if the dead stones count
    require(passes(HR_GO_PASS_SAFELY, true, 1) && passes(HR_GO_PASS_LAST, true, 1));
    require(passes(HR_GO_PASS_EARLY, false, -1) && !passes(HR_GO_PASS_EARLY, false, 1));
    status.settled = false;
    require(!passes(HR_GO_PASS_EARLY, true, 1));
    board.to_move = HR_GO_BLACK;
    require(!passes(HR_GO_PASS_EARLY, false, 1));
    board.passes = 1;
    require(passes(HR_GO_PASS_EARLY, false, 1) && !passes(HR_GO_PASS_EARLY, false, -1));

    judge(7, -20, finished); // won by either count
    require(passes(HR_GO_PASS_SAFELY, true, 1) && !passes(HR_GO_PASS_SAFELY, false, 1));
    require(!passes(HR_GO_PASS_LAST, true, 1));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_dead_stones_and_the_score),
        cmocka_unit_test(test_seki),
        cmocka_unit_test(test_a_sure_network_overrules_playouts_but_no_proof),
        cmocka_unit_test(test_passing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
