// The input planes. A flag is a plane that holds on every point.
#include "go/net/layers.h"

#include <xxhash.h>

// Those of `fast`. Its last one is the komi.
enum {
    ON_BOARD = 1 << 0, // against the zeros around it, this shows the edge
    OWN_STONE = 1 << 1,
    OTHER_STONE = 1 << 5, // each is followed by those with one, two and three liberties
    OWN_AREA = 1 << 9,
    OTHER_AREA = 1 << 10,
    KO_PLANE = 11,
    LAST_MOVE = 1 << 12,
    MOVES_SHOWN = 2,
    PASS_ENDS = 1 << 14,
};

static void fast_input(const hr_go_board *board, hr_go_input *input) {
    uint8_t liberties[HR_GO_MAX_POINTS], ko[HR_GO_MAX_POINTS];
    int8_t owners[HR_GO_MAX_POINTS];
    hr_go_liberties(board, liberties);
    hr_go_ko_points(board, ko);
    hr_go_score(board, owners);
    bool black = board->to_move == HR_GO_BLACK;
    // By a point's colour and then its owner, from White to Black.
    const uint16_t kinds[3][3] = {
        {black ? OTHER_AREA : OWN_AREA, 0, black ? OWN_AREA : OTHER_AREA},
        {[2] = black ? OWN_STONE : OTHER_STONE},
        {[0] = black ? OTHER_STONE : OWN_STONE},
    };
    int points = hr_go_pass(board);
    for (int point = 0; point < points; point++) {
        uint32_t kind = kinds[board->stones[point]][owners[point] + 1];
        int shift = liberties[point] <= 3 ? liberties[point] : 0;
        input->planes[point] = kind | kind << shift | (uint32_t)ko[point] << KO_PLANE;
    }
    for (int age = 0; age < MOVES_SHOWN; age++)
        if (board->recent[age] != HR_GO_NO_MOVE && board->recent[age] != points)
            input->planes[board->recent[age]] |= LAST_MOVE << age;
    input->komi = black ? 0 - board->komi : 0 + board->komi; // never -0, which would key apart
    input->flags = ON_BOARD | (board->passes ? PASS_ENDS : 0);
}

// As in Leela Zero, the planes from before the game's start are empty, even of handicap stones.
static void zero_input(const hr_go_shape *shape, const hr_go_board *board, hr_go_input *input) {
    int points = hr_go_pass(board);
    uint8_t stones[HR_GO_MAX_POINTS], own = board->to_move, other = hr_go_other(board->to_move);
    memset(input->planes, 0, points * sizeof *input->planes);
    for (int age = 0; age < HR_GO_HISTORY; age++) {
        hr_go_past_stones(board, age, stones);
        for (int point = 0; point < points; point++)
            input->planes[point] |=
                (uint32_t)((stones[point] == own) | (stones[point] == other) << HR_GO_HISTORY)
                << age;
        if (board->recent[age] == HR_GO_NO_MOVE)
            break;
    }
    input->komi = 0;
    input->flags = own == HR_GO_BLACK                 ? 1U << HR_ZERO_BLACK_PLANE
                   : shape->planes == HR_LEELA_PLANES ? 2U << HR_ZERO_BLACK_PLANE
                                                      : 0;
}

void hr_go_input_of(const hr_go_shape *shape, const hr_go_board *board, hr_go_input *input) {
    if (shape->architecture == HR_GO_FAST)
        fast_input(board, input);
    else
        zero_input(shape, board, input);
}

uint64_t hr_go_input_key(const hr_go_input *input, int size) {
    uint64_t parts[] = {XXH3_64bits(input->planes, sizeof *input->planes * size * size),
                        (uint64_t)hr_bits_from_float(input->komi) << 32 | input->flags};
    return XXH3_64bits(parts, sizeof parts);
}
