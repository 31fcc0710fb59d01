#include "task/go/referee.h"

#include <math.h>
#include <stdlib.h>

// Each colour has then seen it twice.
enum { CONVINCING_STREAK = 4 };

bool hr_go_is_finished(const hr_go_board *board, bool when_settled, int8_t *owners, float *lead) {
    int points = board->size * board->size;
    if (board->passes >= 2) {
        *lead = hr_go_score(board, owners);
        return true;
    }
    if (!when_settled || board->move_count < points / 2 || hr_go_settled(board, owners) < points)
        return false;
    *lead = -board->komi;
    for (int point = 0; point < points; point++)
        *lead += (float)owners[point];
    return true;
}

float hr_go_searched_value(const hr_move_report *moves, int count) {
    float sum = 0, weight = 0;
    for (int i = 0; i < count; i++) {
        if (moves[i].visits > 0) {
            sum += moves[i].target * moves[i].value;
            weight += moves[i].target;
        }
    }
    return fmaxf(-1, fminf(1, weight > 0.01F ? sum / weight : moves[0].value));
}

int hr_go_draw_opening(const hr_go_board *board, hr_move_report *moves, int count,
                       float temperature, uint64_t seed) {
    for (int i = 0; i < count && count > 1; i++)
        if (moves[i].move == hr_go_pass(board))
            moves[i] = moves[--count];
    return hr_search_draw(moves, count, temperature, seed);
}

hr_go_color hr_go_track_loser(int *streak, const hr_go_board *board, float value_for_black,
                              float threshold) {
    int side = (value_for_black >= threshold) - (value_for_black <= -threshold);
    *streak = side * *streak > 0 ? *streak + side : side;
    if (abs(*streak) < CONVINCING_STREAK || 3 * board->move_count < board->size * board->size)
        return HR_GO_EMPTY;
    return side > 0 ? HR_GO_WHITE : HR_GO_BLACK;
}
