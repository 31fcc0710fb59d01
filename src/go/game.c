#include "go/game.h"

#include <math.h>

float hr_go_utility(const hr_go_preferences *preferences, int size, float value, float lead) {
    if (preferences->lead_share == 0)
        return value;
    float bounded = (float)M_2_PI * atanf(lead / (float)size);
    return (1 - preferences->lead_share) * value + preferences->lead_share * bounded;
}

static void copy(void *to, const void *from) {
    hr_go_copy(to, from);
}

static void play(void *state, int move) {
    hr_go_play(state, move);
}

static float result_for_mover(const hr_go_preferences *preferences, const hr_go_board *board) {
    float lead = hr_go_score(board, NULL) * (board->to_move == HR_GO_BLACK ? 1.0F : -1.0F);
    return hr_go_utility(preferences, board->size, (float)((lead > 0) - (lead < 0)), lead);
}

static bool is_over(const void *context, const void *state, float *value) {
    const hr_go_board *board = state;
    if (board->passes >= 2)
        *value = result_for_mover(context, board);
    return board->passes >= 2;
}

static bool is_barred(const hr_go_preferences *preferences, const hr_go_board *board, int move) {
    const hr_go_bars *bars = preferences->bars;
    return bars && board->move_count - bars->from < bars->turns[board->to_move][move];
}

static int list_moves(const void *context, const void *state, uint16_t *moves) {
    const hr_go_preferences *preferences = context;
    const hr_go_board *board = state;
    int count = hr_go_legal_moves(board, moves), kept = 0;
    for (int i = 0; i < count - 1; i++)
        if (!is_barred(preferences, board, moves[i]) &&
            !(preferences->spare_eyes && hr_go_fills_own_eye(board, moves[i])))
            moves[kept++] = moves[i];
    if (!kept || !is_barred(preferences, board, hr_go_pass(board)))
        moves[kept++] = hr_go_pass(board);
    return kept;
}

// A losing pass is scored rather than forbidden: the loser would have to play on until its own
// groups died, and the game would teach a false score.
static int ending(const void *context, const void *state, float *value) {
    const hr_go_board *board = state;
    if (!board->passes || is_barred(context, board, hr_go_pass(board)))
        return -1;
    *value = result_for_mover(context, board);
    return hr_go_pass(board);
}

hr_game hr_go_game(int size, const hr_go_preferences *preferences) {
    return (hr_game){.context = preferences,
                     .state_size = sizeof(hr_go_board),
                     .move_count = size * size + 1,
                     .copy = copy,
                     .play = play,
                     .is_over = is_over,
                     .moves = list_moves,
                     .ending = ending};
}
