// usage: go_rules games SEED SIZE COUNT   random games, as GTP commands and the answers they need
//        go_rules handicaps               the same for every fixed handicap
//        go_rules count SIZE              the number of legal positions
//        go_rules sgf FILE                the file's first game, written anew
#include "base/random.h"
#include "go/record.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const colors[] = {"", "black", "white"};

static void print_points(int size, const uint16_t *points, int count) {
    for (int i = 0; i < count; i++)
        printf(" %s", hr_go_vertex_of(size, points[i]).text);
    printf("\n");
}

static void print_game(hr_random *random, int size) {
    hr_go_board board;
    hr_go_start(&board, size, 0);
    printf("boardsize %d=\nclear_board=\n", size);
    // GNU Go remembers 500 moves.
    while (board.move_count < 30 + 3 * size * size && board.move_count < 480) {
        uint16_t points[HR_GO_MAX_MOVES];
        int count = hr_go_legal_moves(&board, points);
        printf("all_legal %s=", colors[board.to_move]);
        print_points(size, points, count - 1);
        int move = points[hr_random_between(random, 0, count - 1)];
        printf("play %s %s=\n", colors[board.to_move], hr_go_vertex_of(size, move).text);
        hr_go_play(&board, move);
        count = 0;
        for (int point = 0; point < size * size; point++)
            if (board.stones[point] == board.to_move)
                points[count++] = point;
        printf("list_stones %s=", colors[board.to_move]);
        print_points(size, points, count);
    }
}

static void print_handicaps(void) {
    for (int size = HR_GO_MIN_SIZE; size <= HR_GO_MAX_SIZE; size++) {
        if (size == 12) // GTP has the third line there, but GNU Go the fourth
            continue;
        for (int count = 1; count <= 10; count++) {
            uint16_t points[10];
            printf("boardsize %d=\nclear_board=\nfixed_handicap %d=", size, count);
            if (hr_go_fixed_handicap(size, count, points))
                print_points(size, points, count);
            else
                printf("invalid handicap\n");
        }
    }
}

// Plays the stones in the order of their points. If the whole is legal then so is each part, and
// no move captures.
static long count_positions(const hr_go_board *board, int from) {
    long count = 1;
    for (int turn = 2 * from; turn < 2 * hr_go_pass(board); turn++) {
        hr_go_board next;
        hr_go_copy(&next, board);
        next.to_move = HR_GO_BLACK + turn % 2;
        if (!hr_go_is_legal(&next, turn / 2))
            continue;
        hr_go_play(&next, turn / 2);
        if (memcmp(next.stones, board->stones, turn / 2) == 0)
            count += count_positions(&next, turn / 2 + 1);
    }
    return count;
}

static int rewrite(const char *path) {
    hr_go_record record;
    hr_error err = {0};
    hr_buf text = {0};
    if (hr_sgf_load(&record, path, &err))
        hr_sgf_append(&text, &record);
    fputs(hr_buf_text(&text), stdout);
    fputs(err.message, stderr);
    hr_buf_free(&text);
    hr_go_record_free(&record);
    return (int)err.status;
}

static int number(const char *text) {
    return (int)strtol(text, NULL, 10);
}

int main(int argc, char **argv) {
    if (argc == 5 && strcmp(argv[1], "games") == 0) {
        hr_random random = {number(argv[2])};
        for (int game = 0; game < number(argv[4]); game++)
            print_game(&random, number(argv[3]));
    } else if (argc == 2 && strcmp(argv[1], "handicaps") == 0) {
        print_handicaps();
    } else if (argc == 3 && strcmp(argv[1], "count") == 0) {
        hr_go_board board;
        hr_go_start(&board, number(argv[2]), 0);
        printf("%ld\n", count_positions(&board, 0));
    } else {
        return argc == 3 && strcmp(argv[1], "sgf") == 0 ? rewrite(argv[2]) : 2;
    }
    return 0;
}
