#include "task/go/match/game.h"

#include "base/log.h"
#include "base/random.h"

// Superko lets games end, but not soon.
enum { MOST_MOVES_A_POINT = 6, MOST_CLEAN_UPS = 3 };

// From the third line inward, where no first move throws a game away.
static int draw_opening_move(const hr_go_board *board, hr_random *random) {
    int size = board->size, margin = size >= 7 ? 2 : size >= 4, count = 0;
    uint16_t moves[HR_GO_MAX_MOVES];
    for (int y = margin; y < size - margin; y++)
        for (int x = margin; x < size - margin; x++)
            if (hr_go_is_legal(board, y * size + x))
                moves[count++] = (uint16_t)(y * size + x);
    return count ? moves[hr_random_between(random, 0, count - 1)] : HR_GO_NO_MOVE;
}

static bool make_move(hr_go_board *board, int move, hr_go_record *record, hr_error *err) {
    bool ok = hr_go_record_add(record, board->to_move, move, err);
    hr_go_play(board, move);
    return ok;
}

static bool play_opening(hr_go_player *const players[2], hr_go_game_plan plan, hr_go_board *board,
                         hr_go_record *record, hr_error *err) {
    hr_random random = {plan.opening_seed};
    for (int i = 0, move;
         i < plan.opening_moves && (move = draw_opening_move(board, &random)) != HR_GO_NO_MOVE; i++)
        if (!hr_go_player_tell(players[0], board, move, err) ||
            !hr_go_player_tell(players[1], board, move, err) ||
            !make_move(board, move, record, err))
            return false;
    return true;
}

static bool take_turn(hr_go_player *const players[2], bool clean_up, hr_go_board *board,
                      hr_go_record *record, hr_error *err) {
    int side = board->to_move == HR_GO_WHITE, move;
    if (!hr_go_player_choose(players[side], board, clean_up, &move, err))
        return false;
    if (move >= 0 && hr_go_is_legal(board, move))
        return hr_go_player_tell(players[!side], board, move, err) &&
               make_move(board, move, record, err);
    if (move != HR_GO_RESIGN)
        hr_log("%s forfeits a game: its move %zu is %s", players[side]->entrant->name,
               record->count + 1,
               move < 0 ? "not a move" : "illegal under positional superko without suicide");
    record->ending = move == HR_GO_RESIGN ? HR_GO_BY_RESIGNATION : HR_GO_BY_FORFEIT;
    record->winner = hr_go_other(board->to_move);
    return true;
}

// Every stone on the board counts, so a program that passed over dead ones gets to capture them.
bool hr_go_match_game(hr_go_player *const players[2], hr_go_game_plan plan, hr_go_record *record,
                      hr_error *err) {
    hr_go_board board;
    hr_go_start(&board, record->size, record->komi);
    for (int i = 0; i < 2; i++)
        if (!hr_go_player_begin(players[i], record->size, record->komi,
                                hr_random_key(plan.seed, (uint64_t)i), err))
            return false;
    bool ok = play_opening(players, plan, &board, record, err);
    for (int clean_ups = 0; ok && record->ending == HR_GO_UNFINISHED;) {
        bool disputed = false;
        if (board.passes >= 2 && clean_ups < MOST_CLEAN_UPS)
            ok = hr_go_player_sees_dead_stones(players[0], &disputed, err) &&
                 hr_go_player_sees_dead_stones(players[1], &disputed, err);
        if (disputed) {
            clean_ups++;
            board.passes = 0;
        }
        if (board.passes >= 2 || board.move_count >= MOST_MOVES_A_POINT * hr_go_pass(&board))
            hr_go_record_score(record, hr_go_score(&board, NULL));
        else
            ok = ok && take_turn(players, clean_ups > 0, &board, record, err);
    }
    return ok;
}
