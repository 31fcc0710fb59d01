#include "base/random.h"
#include "base/utf8.h"
#include "go/record.h"
#include "support/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static hr_go_record record;

static bool parse(const char *text) {
    hr_go_record_free(&record);
    return hr_sgf_parse(&record, text, strlen(text), &test_error);
}

// As "9: XA1 OB1 | BC3 Wpass | B": the size, the stones, the turns, and who moves then.
static void assert_game(const char *text, const char *expected) {
    hr_go_board board;
    assert_ok(parse(text) && hr_go_record_replay(&record, record.count, &board, &test_error));
    hr_buf out = {0};
    hr_buf_printf(&out, "%d:", record.size);
    for (int point = 0; point < record.size * record.size; point++)
        if (record.stones[point])
            hr_buf_printf(&out, " %c%s", " XO"[record.stones[point]],
                          hr_go_vertex_of(record.size, point).text);
    hr_buf_puts(&out, " |");
    for (size_t i = 0; i < record.count; i++)
        hr_buf_printf(&out, " %c%s", " BW"[record.turns[i].color],
                      hr_go_vertex_of(record.size, record.turns[i].move).text);
    hr_buf_printf(&out, " | %c", " BW"[board.to_move]);
    assert_string_equal(out.data, expected);
    hr_buf_free(&out);
}

static void reads_games_as_people_have_them(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"(;)", "19: | | B"},
        {"(;B[as];W[sa];B[tt];W[];B[ ])", "19: | BA1 WT19 Bpass Wpass Bpass | W"},
        {"\xef\xbb\xbf(;SZ[9:9];B[aa])", "9: | BA9 | W"},
        {"From: a (b) [c]\r\n\r\n( ;\r\nSZ [ 9 ] ; B\n[a\na]) -- bye (", "9: | BA9 | W"},
        {"(;SZ[9];B[aa]C[abandonn\xe9]\n)\n-- bye", "9: | BA9 | W"},
        {"(GM[1]SZ[9];B[aa])", "9: | BA9 | W"},
        {"(;GaMe[1]SiZe[9]AddBlack[aa]BlackRank[1d];White[bb];b[cc])", "9: XA9 | WB8 BC7 | W"},
        {"(;SZ[9];B[aa](;W[bb](;B[cc])(;B[dd]))(;W[aa]))(;SZ[5])", "9: | BA9 WB8 BC7 | W"},
        {"(;SZ[9]C[a \\] ;B[aa\\] ) \\\\];B[bb]ABC[cc]SZZ[3])", "9: | BB8 | W"},
        {"(;SZ[9]HA[2]AB[cg][gc])", "9: XC3 XG7 | | W"},
        {"(;SZ[9]HA[2];AB[aa][bb];W[cc])", "9: XB8 XA9 | WC7 | B"},
        {"(;SZ[9]HA[2];W[aa])", "9: XC3 XG7 | WA9 | B"},
        {"(;SZ[9]HA[2];B[aa];B[bb];W[cc])", "9: | BA9 BB8 WC7 | B"},
        {"(;SZ[3]AB[ab:bc]AW[ca];AE[bb]PL[W])", "3: XA1 XB1 XA2 OC3 | | W"},
        {"(;W[aa]AB[bb]SZ[3])", "3: XB2 | WA3 | B"},
        {"(;SZ[3];B[aa];PL[B])", "3: | BA3 | B"},
        {"(;SZ[3];B[aa];W[bb];AE[aa]AW[cc];B[ab])", "3: OC1 OB2 | BA2 | W"},
        {"(;SZ[3];B[aa];AB[aa]AE[cc];W[bb])", "3: | BA3 WB2 | B"},
        {"(;SZ[2];B[aa];W[bb];B[ba];W[ab];B[aa];W[ba];B[aa])", // the first position comes back
         "2: | BA2 WB1 BB2 WA1 BA2 WB2 BA2 | W"},
    };
    for (size_t i = 0; i < HR_COUNT(cases); i++)
        assert_game(cases[i][0], cases[i][1]);
}

static void reads_names_in_any_encoding(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"PB[\x95\x5c]CA[Shift_JIS]", "表"},
        {"CA[SJIS]PB[\x95\x5c\x5c]", "表"}, // escaped byte by byte
        {"CA[Shift_JIS]PB[\x95\x5d(\x95\x5c\\]\x95\x5d]", "評(表]評"},
        {"CA[gb2312]PB[\xd5\x5c\xd5\x5d]", "誠誡"},
        {"CA[Big5]PB[\xb3\x5c\xa5\x5c]", "許功"},
        {"CA[EUC-KR]PB[\xc0\xcc]", "이"},
        {"CA[GB2312]PB[古力]", "古力"},
        {"CA[UTF-8]PB[古\xe5]", "古\xef\xbf\xbd"},
        {"PB[Jos\xe9]", "José"},
        {"CA[no such]PB[Jos\xe9]", "José"},
        {"PB[a\\\r\nb\r\nc\\:\td]C[\x95\x5c]", "ab c: d"},
        {"PB[é]GC[\x95\x5d text]", "é"},
        {"PB[古古古古古古古古古古古古古古古古古古古古a古古]",
         "古古古古古古古古古古古古古古古古古古古古a"},
    };
    for (size_t i = 0; i < HR_COUNT(cases); i++) {
        char text[200];
        snprintf(text, sizeof text, "(;%s;B[aa];W[bb])", cases[i][0]);
        assert_game(text, "19: | BA19 WB18 | B");
        assert_string_equal(record.black, cases[i][1]);
    }
}

static void reads_utf16(void **state) {
    (void)state;
    static const uint16_t units[] = u"\ufeff(;CA[UTF-16]PB[崜孝];B[aa])"; // with bytes 5C and 5D
    for (int form = 0; form < 4; form++) {
        char bytes[sizeof units];
        size_t size = 0;
        for (size_t i = form / 2; units[i]; i++, size += 2) {
            bytes[size + form % 2] = (char)units[i];
            bytes[size + 1 - form % 2] = (char)(units[i] >> 8);
        }
        hr_go_record_free(&record);
        assert_ok(hr_sgf_parse(&record, bytes, size, &test_error));
        assert_string_equal(record.black, "崜孝");
        assert_int_equal(record.count, 1);
    }
}

static void reads_komi(void **state) {
    (void)state;
    static const struct {
        const char *text;
        float komi;
    } cases[] = {
        {"(;)", 0},
        {"(;KM[])", 0},
        {"(;KM[ 6,50 ])", 6.5f},
        {"(;KM[-.5])", -0.5f},
        {"(;KM[6.5目])", 6.5f},
        {"(;KM[100])", 100},
        {"(;KM[3.5])", 3.5f},
        {"(;KM[3.75])", 7.5f},
        {"(;KM[375])", 7.5f},
        {"(;KM[650])", 6.5f},
        {"(;AP[GNU Go:3.8]KM[325]AP[foxwq])", 6.5f},
        {"(;AP[foxwq]KM[350])", 7},
        {"(;AP[foxwq]KM[50])", 0.5f},
        {"(;AP[foxwq]KM[7.5])", 7.5f},
    };
    for (size_t i = 0; i < HR_COUNT(cases); i++) {
        assert_ok(parse(cases[i].text));
        assert_near(record.komi, cases[i].komi, 0);
    }
}

static void reads_results(void **state) {
    (void)state;
    // As it is written back, and its spellings.
    static const char *const cases[][9] = {
        {"B+R", "B+Resign", "b + r", "Black wins by resignation", "White resigns.", "黑中盘胜",
         "黒中押し勝ち", "흑 불계승"},
        {"W+T", "W+Time", "White won on time", "Black lost on time", "黑超时负", "백 시간승"},
        {"B+F", "B+Forfeit", "White forfeits"},
        {"W+3.5", " W+3,50 ", "White+3.5", "W 3.5", "White wins by 3.5 points", "白胜3.5目"},
        {"B+0.5", "B+.5"},
        {"W+", "W", "White", "W+?"},
        {"0", "Draw", "jigo", "D", "和棋"},
        {"", "?", "Void", "Both lost", "Unfinished", "Withdrawn"},
    };
    for (size_t i = 0; i < HR_COUNT(cases); i++) {
        for (const char *const *spelling = cases[i]; *spelling; spelling++) {
            char text[80], written[16] = "";
            snprintf(text, sizeof text, "(;RE[%s])", *spelling);
            assert_ok(parse(text));
            hr_buf out = {0};
            hr_sgf_append(&out, &record);
            const char *result = strstr(out.data, "RE[");
            if (result)
                sscanf(result, "RE[%15[^]]", written);
            assert_string_equal(written, cases[i][0]);
            hr_buf_free(&out);
        }
    }
}

static void refuses_faults_with_their_place(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"", "line 1, column 1: this is not SGF"},
        {"(;B[aa]\n;W[bb]", "line 2, column 7: the game lacks its closing )"},
        {"(;B[aa](;W[bb])(;C[a\\]))", "line 1, column 19: this [ is never closed"},
        {"(;\r\n\rC[é]!)", "line 3, column 5: expected a property or one of ; ( ), but found '!'"},
        {"(;C[a [b] c])", "line 1, column 11: a property has no value"},
        {"(;GM[3])", "column 3: GM[3] is another game"},
        {"(;SZ[21])", "SZ[21] is not a square board"},
        {"(;SZ[1])", "SZ[1] is not"},
        {"(;SZ[19:13])", "SZ[19:13] is not"},
        {"(;SZ[nine])", "SZ[nine] is not"},
        {"(;KM[nan])", "KM[nan] is not a number"},
        {"(;KM[99999999])", "is more than"},
        {"(;PL[x])", "PL[x] names neither"},
        {"(;SZ[9];B[aj])", "column 9: B[aj] is not a point of the 9x9 board"},
        {"(;B[aaa])", "B[aaa] is not a point"},
        {"(;AB[aa][bb:tt])", "column 9: AB[bb:tt] is not a point"},
        {"(;B[aa][bb])", "column 8: B[bb] is a second value"},
        {"(;B[aa]\n ;W[aa])", "line 2, column 3: W[aa] is illegal: move 2, at A19, is on a stone"},
        {"(;AB[ab][ba];W[aa])", "is suicide"},
        {"(;AB[ab][ba]AW[aa])", "column 13: the stone on A19 is set up without liberties"},
    };
    for (size_t i = 0; i < HR_COUNT(cases); i++) {
        assert_fails(parse(cases[i][0]), cases[i][1]);
        assert_int_equal(test_error.status, HR_BAD_INPUT);
    }
    hr_path path = hr_path_join(scratch_folder().text, "cut.sgf");
    assert_ok(hr_file_write(path.text, "(;", 2, &test_error));
    hr_go_record_free(&record);
    assert_fails(hr_sgf_load(&record, path.text, &test_error), "cut.sgf: line 1, column 3: ");
}

static void goes_on_after_a_broken_game(void **state) {
    (void)state;
    static const char text[] =
        "(;SZ[2])\nGame 2\n(;SZ[3];B[zz](;W[aa]))\n(;SZ[4]!(;B[aa])(;B[bb]))\n"
        "(;FF[4]SZ[5](;B[aa])(;B[bb]))\x1a";
    static const char *const expected[] = {"2", "line 3, column 9", "line 4, column 8", "5"};
    hr_sgf_reader *reader;
    assert_ok(hr_sgf_reader_open(&reader, text, strlen(text), &test_error));
    for (size_t i = 0; i < HR_COUNT(expected); i++) {
        require(hr_sgf_reader_has_more(reader));
        hr_go_record_free(&record);
        bool ok = hr_sgf_reader_next(reader, &record, &test_error);
        if (expected[i][1])
            assert_fails(ok, expected[i]);
        else
            require(ok && record.size == expected[i][0] - '0');
    }
    require(!hr_sgf_reader_has_more(reader));
    hr_sgf_reader_close(reader);
}

static void reads_any_depth(void **state) {
    (void)state;
    enum { DEPTH = 100000 };
    hr_buf text = {0};
    for (int i = 0; i < 2 * DEPTH; i++)
        hr_buf_puts(&text, i >= DEPTH ? ")" : !i ? "(;SZ[2]" : i % 10 ? "(;C[]" : "(;B[]");
    assert_ok(parse(text.data));
    assert_int_equal(record.count, DEPTH / 10 - 1);
    hr_buf_free(&text);
}

static void a_handicap_without_stones_gains_none_when_written(void **state) {
    (void)state;
    static const char *const games[] = {"(;SZ[9]HA[2]AE[aa];W[aa])", "(;SZ[9]HA[2];B[aa])"};
    for (size_t i = 0; i < HR_COUNT(games); i++) {
        hr_buf text = {0};
        assert_ok(parse(games[i]));
        record.count -= i; // as GTP's undo does
        hr_sgf_append(&text, &record);
        assert_ok(parse(text.data));
        require(!memchr(record.stones, HR_GO_BLACK, sizeof record.stones));
        hr_buf_free(&text);
    }
}

static void make_up(hr_random *random, hr_go_record *made) {
    static const char *const names[] = {"", "a]b\\", "];B[aa]C[", "古力 (9p)", "x:y"};
    *made = (hr_go_record){.size = (int)hr_random_between(random, 2, 19),
                           .komi = (float)hr_random_between(random, -20, 20) / 4,
                           .first = (hr_go_color)hr_random_between(random, 1, 2),
                           .ending = (hr_go_ending)hr_random_between(random, 0, 4)};
    if (made->ending)
        made->winner = (hr_go_color)hr_random_between(random, made->ending != HR_GO_BY_SCORE, 2);
    if (made->ending == HR_GO_BY_SCORE && made->winner)
        made->margin = (float)hr_random_between(random, 0, 700) / 2;
    snprintf(made->black, sizeof made->black, "%s", names[hr_random_between(random, 0, 4)]);
    snprintf(made->white, sizeof made->white, "%s", names[hr_random_between(random, 0, 4)]);
    hr_go_board board;
    hr_go_start(&board, made->size, made->komi);
    int set_up = (int)hr_random_between(random, 0, 3),
        length = (int)hr_random_between(random, 4, 60);
    for (int i = 0; i < length; i++) {
        uint16_t moves[HR_GO_MAX_MOVES];
        if (i == set_up) {
            memcpy(made->stones, board.stones, sizeof made->stones);
            board.to_move = made->first;
        }
        int move = moves[hr_random_between(random, 0, hr_go_legal_moves(&board, moves) - 1)];
        if (i >= set_up)
            assert_ok(hr_go_record_add(made, board.to_move, move, &test_error));
        hr_go_play(&board, move);
    }
    made->next = (hr_go_color)hr_random_between(random, 0, 2);
}

static void assert_reads_back(const hr_go_record *made) {
    hr_buf text = {0};
    hr_go_record back;
    hr_sgf_append(&text, made);
    require(hr_utf8_valid_prefix(text.data, text.size) == text.size);
    assert_ok(hr_sgf_parse(&back, text.data, text.size, &test_error));
    require(back.size == made->size && back.count == made->count && back.next == made->next);
    require(back.ending == made->ending && back.winner == made->winner);
    require(back.handicap == made->handicap);
    assert_near(back.komi, made->komi, 1e-3);
    assert_near(back.margin, made->margin, 1e-5 * made->margin);
    assert_string_equal(back.black, made->black);
    assert_string_equal(back.white, made->white);
    assert_memory_equal(back.stones, made->stones, made->size * made->size);
    for (size_t i = 0; i < made->count; i++)
        require(back.turns[i].move == made->turns[i].move &&
                back.turns[i].color == made->turns[i].color);
    hr_go_record_free(&back);
    hr_buf_free(&text);
}

// A damaged file is refused with a place, or else gives a game that can be replayed and written.
static void try_damaged(hr_random *random, const hr_buf *text) {
    static const char bytes[] = "()[];\\:ABWEPL0-,at \n\0\x95\xe5\xff";
    size_t size = hr_random_between(random, 0, 7)
                      ? text->size
                      : (size_t)hr_random_between(random, 1, (int64_t)text->size);
    char *damaged = malloc(size); // with nothing after it, for ASan
    require(damaged);
    memcpy(damaged, text->data, size);
    for (int left = (int)hr_random_between(random, 1, 3); left > 0; left--)
        damaged[hr_random_between(random, 0, (int64_t)size - 1)] =
            bytes[hr_random_between(random, 0, sizeof bytes - 2)];
    hr_go_board board;
    hr_go_record_free(&record);
    if (hr_sgf_parse(&record, damaged, size, &test_error)) {
        assert_ok(hr_go_record_replay(&record, record.count, &board, &test_error));
        assert_reads_back(&record);
    } else {
        assert_fails(false, ", column ");
    }
    free(damaged);
}

static void random_games_read_back_and_survive_damage(void **state) {
    (void)state;
    hr_random random = {4};
    for (int game = 0; game < 300; game++) {
        hr_go_record made;
        hr_buf text = {0};
        make_up(&random, &made);
        assert_reads_back(&made);
        hr_sgf_append(&text, &made);
        for (int i = 0; i < 30; i++)
            try_damaged(&random, &text);
        hr_buf_free(&text);
        hr_go_record_free(&made);
    }
}

static void replay_refuses_what_no_game_has(void **state) {
    (void)state;
    hr_go_board board;
    assert_ok(parse("(;SZ[3];B[aa];B[bb])") &&
              hr_go_record_replay(&record, 1, &board, &test_error));
    require(board.to_move == HR_GO_BLACK);
    assert_fails(hr_go_record_replay(&record, 3, &board, &test_error), "has 2 moves");
    assert_ok(hr_go_record_add(&record, HR_GO_WHITE, 10, &test_error));
    assert_fails(hr_go_record_replay(&record, 3, &board, &test_error), "move 3");
}

static void names_vertices(void **state) {
    (void)state;
    for (int move = 0; move <= 361; move++)
        assert_int_equal(hr_go_vertex_parse(19, hr_go_vertex_of(19, move).text), move);
    require(hr_go_vertex_parse(9, "j2") == 17 && hr_go_vertex_parse(9, "PASS") == 81);
    static const char *const wrong[] = {"",    "A",   "I1",  "K1",         "A0",
                                        "A10", "A+1", "A1 ", "A4294967297"};
    for (size_t i = 0; i < HR_COUNT(wrong); i++)
        require(hr_go_vertex_parse(9, wrong[i]) == HR_GO_NO_MOVE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_games_as_people_have_them),
        cmocka_unit_test(reads_names_in_any_encoding),
        cmocka_unit_test(reads_utf16),
        cmocka_unit_test(reads_komi),
        cmocka_unit_test(reads_results),
        cmocka_unit_test(refuses_faults_with_their_place),
        cmocka_unit_test(goes_on_after_a_broken_game),
        cmocka_unit_test(reads_any_depth),
        cmocka_unit_test(a_handicap_without_stones_gains_none_when_written),
        cmocka_unit_test(random_games_read_back_and_survive_damage),
        cmocka_unit_test(replay_refuses_what_no_game_has),
        cmocka_unit_test(names_vertices),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
