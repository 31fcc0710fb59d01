// The rules against a model that keeps nothing but whole positions.
#include "base/random.h"
#include "go/record.h"
#include "support/support.h"

#include <string.h>

enum { LONGEST = 700 };

typedef struct {
    uint8_t at[HR_GO_MAX_POINTS];
} position;

static struct {
    int size, count;
    position after[LONGEST + 1]; // each move, passes included
} model;

static bool are_beside(int size, int a, int b) {
    return (a / size == b / size && (a == b + 1 || b == a + 1)) || a == b + size || b == a + size;
}

// Marks the points of one colour that `point` reaches with 1, and those beside them with 2.
static void spread(const position *p, int point, uint8_t *marks) {
    int size = model.size;
    marks[point] = 1;
    const int steps[] = {-size, -1, 1, size};
    for (int i = 0; i < 4; i++) {
        int other = point + steps[i];
        if (other < 0 || other >= size * size || !are_beside(size, point, other) || marks[other])
            continue;
        if (p->at[other] == p->at[point])
            spread(p, other, marks);
        else
            marks[other] = 2;
    }
}

static int count_beside(const position *p, int point, hr_go_color color, uint8_t *marks) {
    memset(marks, 0, HR_GO_MAX_POINTS);
    spread(p, point, marks);
    int count = 0;
    for (int other = 0; other < model.size * model.size; other++)
        count += marks[other] == 2 && p->at[other] == color;
    return count;
}

// False for a point that is taken, or suicide.
static bool model_play(position *p, int point, hr_go_color color) {
    uint8_t marks[HR_GO_MAX_POINTS];
    int points = model.size * model.size;
    if (p->at[point])
        return false;
    p->at[point] = color;
    for (int other = 0; other < points; other++)
        if (p->at[other] == hr_go_other(color) && are_beside(model.size, point, other) &&
            !count_beside(p, other, HR_GO_EMPTY, marks))
            for (int stone = 0; stone < points; stone++)
                p->at[stone] *= marks[stone] != 1;
    return count_beside(p, point, HR_GO_EMPTY, marks) > 0;
}

static bool model_has_seen(const position *p) {
    for (int i = 0; i <= model.count; i++)
        if (memcmp(p, &model.after[i], model.size * model.size) == 0)
            return true;
    return false;
}

// Returns the number of points that repetition forbids.
static int check_moves(const hr_go_board *board) {
    uint16_t moves[HR_GO_MAX_MOVES];
    uint8_t forbidden[HR_GO_MAX_POINTS];
    int count = hr_go_legal_moves(board, moves), listed = 0, kos = 0;
    hr_go_ko_points(board, forbidden);
    for (int point = 0; point < hr_go_pass(board); point++) {
        position next = model.after[model.count];
        bool playable = model_play(&next, point, board->to_move);
        bool repeats = playable && model_has_seen(&next);
        require(hr_go_is_playable(board, point) == playable);
        require(hr_go_is_legal(board, point) == (playable && !repeats));
        require(forbidden[point] == repeats);
        if (playable && !repeats)
            require(moves[listed++] == point);
        kos += repeats;
    }
    require(count == listed + 1 && moves[listed] == hr_go_pass(board));
    return kos;
}

static void check_position(const hr_go_board *board) {
    const position *now = &model.after[model.count];
    uint8_t liberties[HR_GO_MAX_POINTS], past[HR_GO_MAX_POINTS], marks[HR_GO_MAX_POINTS];
    int8_t owners[HR_GO_MAX_POINTS];
    int points = hr_go_pass(board), lead = 0;
    assert_memory_equal(board->stones, now, points);
    for (int age = 0; age < HR_GO_HISTORY; age++) {
        hr_go_past_stones(board, age, past);
        assert_memory_equal(past, &model.after[age < model.count ? model.count - age : 0], points);
    }
    hr_go_liberties(board, liberties);
    float score = hr_go_score(board, owners);
    for (int point = 0; point < points; point++) {
        int stone = now->at[point];
        require(liberties[point] == (stone ? count_beside(now, point, HR_GO_EMPTY, marks) : 0));
        bool black = stone ? stone == HR_GO_BLACK : count_beside(now, point, HR_GO_BLACK, marks);
        bool white = stone ? stone == HR_GO_WHITE : count_beside(now, point, HR_GO_WHITE, marks);
        require(owners[point] == black - white);
        lead += black - white;
    }
    require(score == (float)lead - board->komi && hr_go_score(board, NULL) == score);
}

static int play_a_game(hr_random *random, int size, int length, int check_every) {
    static hr_go_board boards[2];
    hr_go_board *board = boards;
    hr_go_start(board, size, 0.5f);
    int kos = 0;
    uint16_t moves[HR_GO_MAX_MOVES];
    for (int left = (int)hr_random_between(random, -size, size * size); left > 0; left--)
        hr_go_play(board, moves[hr_random_between(random, 0, hr_go_legal_moves(board, moves) - 1)]);
    assert_ok(hr_go_set_up(board, board->stones, HR_GO_WHITE, &test_error));
    model.size = size;
    memcpy(model.after, board->stones, sizeof(position));
    for (model.count = 0; model.count < length;) {
        if (hr_random_uniform(random) < 0.05)
            board->to_move = hr_go_other(board->to_move);
        if (model.count % check_every == 0) {
            kos += check_moves(board);
            check_position(board);
        }
        int move = moves[hr_random_between(random, 0, hr_go_legal_moves(board, moves) - 1)];
        position *next = &model.after[++model.count];
        *next = next[-1];
        require(move == size * size || model_play(next, move, board->to_move));
        // The copy lands on what an earlier position, or another size, left behind.
        hr_go_board *copy = &boards[board == boards];
        hr_go_copy(copy, board);
        hr_go_play(copy, move);
        require(copy->move_count == model.count && copy->recent[0] == move);
        assert_memory_equal(copy->recent + 1, board->recent, (HR_GO_HISTORY - 1) * sizeof(int));
        require(copy->passes == (move == size * size ? board->passes + 1 : 0));
        require(copy->to_move == hr_go_other(board->to_move));
        board = copy;
    }
    return kos;
}

static void agrees_with_a_naive_model(void **state) {
    (void)state;
    hr_random random = {1};
    int kos = 0;
    for (int game = 0; game < 120; game++)
        kos += play_a_game(&random, 2 + game % 4, 120, 1);
    for (int size = 6; size <= HR_GO_MAX_SIZE; size++)
        kos += play_a_game(&random, size, size < 10 ? 300 : LONGEST, size < 10 ? 1 : 100);
    require(kos > 500);
}

// Every legal position can be reached by placing its stones, so a search by moves finds them all.
static int count_reachable(const hr_go_board *board, bool *found) {
    int code = 0, count = 1;
    for (int point = 0; point < hr_go_pass(board); point++)
        code = code * 3 + board->stones[point];
    if (found[code])
        return 0;
    found[code] = true;
    for (int turn = 0; turn < 2 * hr_go_pass(board); turn++) {
        hr_go_board next;
        hr_go_copy(&next, board);
        next.to_move = HR_GO_BLACK + turn % 2;
        if (!hr_go_is_legal(&next, turn / 2))
            continue;
        hr_go_play(&next, turn / 2);
        bool captured = false;
        for (int point = 0; point < hr_go_pass(board); point++)
            captured |= board->stones[point] && !next.stones[point];
        if (!captured) // which keeps the recursion shallow
            count += count_reachable(&next, found);
    }
    return count;
}

static void has_the_published_counts_of_legal_positions(void **state) {
    (void)state;
    static const int published[] = {[2] = 57, [3] = 12675}, colorings[] = {[2] = 81, [3] = 19683};
    for (int size = 2; size <= 3; size++) {
        bool found[19683] = {0};
        hr_go_board board;
        hr_go_start(&board, size, 0);
        assert_int_equal(count_reachable(&board, found), published[size]);
        for (int code = 0; code < colorings[size]; code++) {
            uint8_t stones[9];
            for (int point = size * size, rest = code; point-- > 0; rest /= 3)
                stones[point] = rest % 3;
            require(hr_go_set_up(&board, stones, HR_GO_BLACK, &test_error) == found[code]);
        }
    }
}

// Rows from the top, with X for Black and O for White.
static void draw(hr_go_board *board, int size, const char *rows) {
    uint8_t stones[HR_GO_MAX_POINTS];
    for (int i = 0; i < size * size; i++)
        stones[(size - 1 - i / size) * size + i % size] = (rows[i] == 'X') + 2 * (rows[i] == 'O');
    hr_go_start(board, size, 0);
    assert_ok(hr_go_set_up(board, stones, HR_GO_BLACK, &test_error));
}

static void a_refused_set_up_changes_nothing(void **state) {
    (void)state;
    hr_go_board board;
    draw(&board, 2, "X...");
    uint64_t hash = board.hash;
    assert_fails(hr_go_set_up(&board, (uint8_t[]){1, 2, 2, 0}, HR_GO_WHITE, &test_error), "A1");
    assert_fails(hr_go_set_up(&board, (uint8_t[]){0, 3, 0, 0}, HR_GO_WHITE, &test_error), "B1");
    require(board.hash == hash && board.to_move == HR_GO_BLACK && board.stones[2] == HR_GO_BLACK);
    require(!hr_go_is_legal(&board, -1) && !hr_go_is_legal(&board, 5) && hr_go_is_legal(&board, 4));
}

static void superko_looks_back_as_far_as_it_says(void **state) {
    (void)state;
    static uint64_t hashes[3 * HR_GO_REMEMBERED];
    static hr_go_board board, next;
    hr_random random = {2};
    hr_go_start(&board, 3, 0);
    hashes[0] = board.hash;
    int forgotten = 0;
    for (int count = 1; count < (int)HR_COUNT(hashes);) {
        int move = (int)hr_random_between(&random, 0, 8);
        board.to_move = (hr_go_color)hr_random_between(&random, HR_GO_BLACK, HR_GO_WHITE);
        if (!hr_go_is_playable(&board, move))
            continue;
        hr_go_copy(&next, &board);
        bool legal = hr_go_is_legal(&next, move);
        hr_go_play(&board, move);
        int last = count - 1;
        while (last >= 0 && hashes[last] != board.hash)
            last--;
        require(legal == (last < 0 || count - last > HR_GO_REMEMBERED));
        forgotten += legal && last >= 0;
        hashes[count++] = board.hash;
    }
    require(forgotten > 0);
}

static void tells_true_eyes_from_false_ones(void **state) {
    (void)state;
    static const char *const drawings[] = {
        ".X.XOXXXXOX.XOO.XOO.XO...",
        ".X.X.X.X..OXO............",
        "XXXO.X.XXXXXO.X.X..X.XXXX",
        "X.XXXXXO.X.X..X.XXXX.....",
    };
    static const char *const eyes[] = {"A5 B3 C5", "A5 C5", "B4", "B5"};
    for (size_t i = 0; i < HR_COUNT(drawings); i++) {
        hr_go_board board;
        draw(&board, 5, drawings[i]);
        for (int move = 0; move <= 25; move++)
            require(hr_go_fills_own_eye(&board, move) ==
                    (strstr(eyes[i], hr_go_vertex_of(5, move).text) != NULL));
    }
}

static void counts_the_liberties_of_a_comb(void **state) {
    (void)state;
    hr_go_board board;
    uint8_t stones[HR_GO_MAX_POINTS], liberties[HR_GO_MAX_POINTS];
    for (int point = 0; point < HR_GO_MAX_POINTS; point++)
        stones[point] = point % 19 % 3 == 1 || point / 19 == 1;
    hr_go_start(&board, 19, 0);
    assert_ok(hr_go_set_up(&board, stones, HR_GO_BLACK, &test_error));
    hr_go_liberties(&board, liberties);
    assert_int_equal(liberties[1], 12 * 18 + 2);
}

static void symmetries_are_distinct_permutations(void **state) {
    (void)state;
    bool taken[25] = {0};
    for (int symmetry = 0; symmetry < 8; symmetry++) {
        require(!taken[hr_go_transform(5, symmetry, 1)]);
        taken[hr_go_transform(5, symmetry, 1)] = true;
        require(hr_go_transform(5, symmetry, 25) == 25);
        bool reached[25] = {0};
        for (int a = 0; a < 25; a++) {
            int image = hr_go_transform(5, symmetry, a);
            require(!reached[image]);
            reached[image] = true;
            require(symmetry || image == a);
            for (int b = 0; b < 25; b++)
                require(are_beside(5, a, b) ==
                        are_beside(5, image, hr_go_transform(5, symmetry, b)));
        }
    }
}

static void places_any_handicap(void **state) {
    (void)state;
    uint16_t points[HR_GO_MAX_POINTS];
    for (int size = HR_GO_MIN_SIZE; size <= HR_GO_MAX_SIZE; size++) {
        bool taken[HR_GO_MAX_POINTS] = {0};
        require(!hr_go_free_handicap(size, 1, points));
        require(!hr_go_free_handicap(size, size * size, points));
        require(hr_go_free_handicap(size, size * size - 1, points));
        for (int i = 0; i < size * size - 1; i++) {
            require(points[i] < size * size && !taken[points[i]]);
            taken[points[i]] = true;
        }
    }
    require(hr_go_free_handicap(19, 13, points));
    for (int i = 0; i < 13; i++)
        require(points[i] % 19 >= 3 && points[i] % 19 <= 15 && points[i] / 19 >= 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_with_a_naive_model),
        cmocka_unit_test(has_the_published_counts_of_legal_positions),
        cmocka_unit_test(a_refused_set_up_changes_nothing),
        cmocka_unit_test(superko_looks_back_as_far_as_it_says),
        cmocka_unit_test(tells_true_eyes_from_false_ones),
        cmocka_unit_test(counts_the_liberties_of_a_comb),
        cmocka_unit_test(symmetries_are_distinct_permutations),
        cmocka_unit_test(places_any_handicap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
