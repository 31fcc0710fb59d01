// Random games that capture, escape from atari, and spare eyes and seki.
#include "base/random.h"
#include "go/grid.h"
#include "go/gtp/status.h"

#include <string.h>

enum {
    PLAYOUTS = 128,
    ONE_UNANSWERED_IN = 8,
    LEAST_SPARED = 4, // smaller sacrifices are how eyes are destroyed
};

typedef struct {
    int stones, liberties; // the count stops at the second liberty
    int liberty;
} breath;

// Of the chain that `start` has or would have as `color`, not counting the point `filled`.
static breath breath_of(const hr_go_board *board, int start, hr_go_color color, int filled) {
    const hr_go_neighbors *grid = hr_go_grid(board->size);
    uint16_t members[HR_GO_MAX_POINTS];
    bool seen[HR_GO_MAX_POINTS] = {0};
    breath found = {.stones = 1};
    members[0] = start;
    seen[start] = seen[filled] = true;
    for (int done = 0; done < found.stones && found.liberties < 2; done++) {
        const hr_go_neighbors *near = &grid[members[done]];
        for (int i = 0; i < near->count; i++) {
            int point = near->points[i];
            if (seen[point])
                continue;
            seen[point] = true;
            if (board->stones[point] == color) {
                members[found.stones++] = point;
            } else if (!board->stones[point]) {
                found.liberties++;
                found.liberty = point;
            }
        }
    }
    return found;
}

bool hr_go_is_self_atari(const hr_go_board *board, int point, hr_go_color color, int stones) {
    breath own = breath_of(board, point, color, point);
    if (own.liberties > 1 || own.stones < stones)
        return false;
    const hr_go_neighbors *near = &hr_go_grid(board->size)[point];
    for (int i = 0; i < near->count; i++)
        if (board->stones[near->points[i]] == hr_go_other(color) &&
            !breath_of(board, near->points[i], hr_go_other(color), point).liberties)
            return false;
    return true;
}

static bool is_sensible(const hr_go_board *board, int point, int spared) {
    return hr_go_is_legal(board, point) && !hr_go_fills_own_eye(board, point) &&
           !hr_go_is_self_atari(board, point, board->to_move, spared);
}

// Captures the last stone, or else extends a chain that it put in atari.
static int urgent_move(const hr_go_board *board, int last) {
    const hr_go_neighbors *near = &hr_go_grid(board->size)[last];
    for (int i = -1; i < near->count; i++) {
        int point = i < 0 ? last : near->points[i];
        if (i >= 0 && board->stones[point] != board->to_move)
            continue;
        breath chain = breath_of(board, point, board->stones[point], point);
        if (chain.liberties == 1 && is_sensible(board, chain.liberty, 1))
            return chain.liberty;
    }
    return HR_GO_NO_MOVE;
}

// Overwrites the points.
static int draw_sensible(const hr_go_board *board, uint16_t *points, int count, int spared,
                         hr_random *random) {
    while (count) {
        int64_t index = hr_random_between(random, 0, count - 1);
        if (is_sensible(board, points[index], spared))
            return points[index];
        points[index] = points[--count];
    }
    return HR_GO_NO_MOVE;
}

// Most stones are blocked at once. Unanswered, random ones would live in any territory.
static int answer(const hr_go_board *board, hr_random *random) {
    int last = board->recent[0];
    if (last == HR_GO_NO_MOVE || last == hr_go_pass(board))
        return HR_GO_NO_MOVE;
    int move = urgent_move(board, last);
    if (move != HR_GO_NO_MOVE || hr_random_next(random) % ONE_UNANSWERED_IN == 0)
        return move;
    hr_go_neighbors near = hr_go_grid(board->size)[last];
    return draw_sensible(board, near.points, near.count, 1, random);
}

static int next_move(const hr_go_board *board, hr_random *random) {
    int move = answer(board, random), count = 0;
    if (move != HR_GO_NO_MOVE)
        return move;
    uint16_t empty[HR_GO_MAX_POINTS];
    for (int point = 0; point < hr_go_pass(board); point++) {
        empty[count] = point;
        count += !board->stones[point];
    }
    move = draw_sensible(board, empty, count, LEAST_SPARED, random);
    return move == HR_GO_NO_MOVE ? hr_go_pass(board) : move;
}

void hr_go_play_out(const hr_go_board *board, float *ownership) {
    int points = hr_go_pass(board);
    hr_random random = {board->hash};
    hr_go_board start, game;
    hr_error unused;
    hr_go_start(&start, board->size, 0);
    hr_go_set_up(&start, board->stones, HR_GO_BLACK, &unused);
    memset(ownership, 0, (size_t)points * sizeof *ownership);
    for (int i = 0; i < PLAYOUTS; i++) {
        hr_go_copy(&game, &start);
        game.to_move = i % 2 ? HR_GO_WHITE : HR_GO_BLACK;
        while (game.passes < 2 && game.move_count < 3 * points)
            hr_go_play(&game, next_move(&game, &random));
        int8_t owners[HR_GO_MAX_POINTS];
        hr_go_score(&game, owners);
        for (int point = 0; point < points; point++)
            ownership[point] += (float)owners[point] / PLAYOUTS;
    }
}
