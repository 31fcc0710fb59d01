// Benson's algorithm against trying every sequence of the enemy's moves.
#include "base/random.h"
#include "go/board.h"
#include "support/support.h"

#include <string.h>

enum { SLOTS = 1 << 18 };

static uint32_t mask_of(const hr_go_board *board, hr_go_color color) {
    uint32_t mask = 0;
    for (int point = 0; point < hr_go_pass(board); point++)
        mask |= (uint32_t)(board->stones[point] == color) << point;
    return mask;
}

static bool is_new(uint64_t key) {
    static uint64_t table[SLOTS];
    if (table[key % SLOTS] == key)
        return false;
    table[key % SLOTS] = key;
    return true;
}

// Takes from `standing` each stone that can be captured while its colour only passes.
static void attack(const hr_go_board *board, hr_go_color enemy, uint64_t trial,
                   uint32_t *standing) {
    *standing &= mask_of(board, hr_go_other(enemy));
    if (!is_new(hr_random_key(trial, board->hash)))
        return;
    for (int move = 0; move < hr_go_pass(board) && *standing; move++) {
        hr_go_board next;
        hr_go_copy(&next, board);
        next.to_move = enemy;
        if (hr_go_is_playable(&next, move)) {
            hr_go_play(&next, move);
            attack(&next, enemy, trial, standing);
        }
    }
}

static uint32_t widen(int size, uint32_t mask) {
    uint32_t left = 0, all = (1u << size * size) - 1;
    for (int y = 0; y < size; y++)
        left |= 1u << y * size;
    return (mask | mask << size | mask >> size | (mask << 1 & ~left) | (mask & ~left) >> 1) & all;
}

// The living stones, and the spaces between them in which the enemy has no room for two eyes.
static uint32_t area_of(const hr_go_board *board, hr_go_color color, uint32_t living) {
    uint32_t area = living,
             eyes = ~widen(board->size, living) & ~mask_of(board, hr_go_other(color));
    for (int point = 0; point < hr_go_pass(board) && living; point++) {
        uint32_t space = 1u << point;
        for (int step = 0; step < hr_go_pass(board); step++)
            space = widen(board->size, space & ~living) & ~living;
        if (__builtin_popcount(space & eyes) < 2)
            area |= space;
    }
    return area;
}

static void agrees_with_brute_force(void **state) {
    (void)state;
    hr_random random = {3};
    int partly = 0, wholly = 0;
    for (uint64_t trial = 0; trial < 3000; trial += 2) {
        hr_go_board board;
        int size = 2 + (int)(trial / 2 % 4), points = size * size;
        hr_go_start(&board, size, 0);
        for (int tries = (int)hr_random_between(&random, points, 6 * points); tries > 0; tries--) {
            int move = (int)hr_random_between(&random, 0, points);
            if (hr_go_is_legal(&board, move) && !hr_go_fills_own_eye(&board, move))
                hr_go_play(&board, move);
        }
        if (__builtin_popcount(mask_of(&board, HR_GO_EMPTY)) > 8)
            continue;
        uint32_t black = UINT32_MAX, white = UINT32_MAX;
        attack(&board, HR_GO_WHITE, trial, &black);
        attack(&board, HR_GO_BLACK, trial + 1, &white);
        black = area_of(&board, HR_GO_BLACK, black);
        white = area_of(&board, HR_GO_WHITE, white);
        int8_t owners[25];
        int count = hr_go_settled(&board, owners);
        require(!(black & white) && count == __builtin_popcount(black | white));
        for (int point = 0; point < points; point++)
            require(owners[point] == (int)(black >> point & 1) - (int)(white >> point & 1));
        partly += count > 0 && count < points;
        wholly += count == points;
    }
    require(partly > 20 && wholly > 20);
}

static void settles_known_positions(void **state) {
    (void)state;
    // The stones, and then the owners.
    static const char *const cases[][2] = {
        {".X.X.XXXX................", "XXXX.XXXX................"},
        {"O.X.XXXXXX...............", "XXXXXXXXXX..............."}, // a dead stone
        {".X.XOXXXOO...............", "........................."}, // a false eye
        {"...X.XXXX................", "........................."}, // one long eye
        {".X.X.XXXXX.....OOOOO.O.O.", "XXXXXXXXXX.....OOOOOOOOOO"},
    };
    for (size_t i = 0; i < HR_COUNT(cases); i++) {
        uint8_t stones[25];
        int8_t owners[25];
        char drawn[26] = "";
        for (int point = 0; point < 25; point++)
            stones[point] = (cases[i][0][point] == 'X') + 2 * (cases[i][0][point] == 'O');
        hr_go_board board;
        hr_go_start(&board, 5, 0);
        assert_ok(hr_go_set_up(&board, stones, HR_GO_BLACK, &test_error));
        hr_go_settled(&board, owners);
        for (int point = 0; point < 25; point++)
            drawn[point] = "O.X"[owners[point] + 1];
        assert_string_equal(drawn, cases[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_with_brute_force),
        cmocka_unit_test(settles_known_positions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
