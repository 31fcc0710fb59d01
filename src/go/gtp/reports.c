// The commands that describe the position.
#include "go/gtp/engine.h"

#include <math.h>
#include <string.h>
#include <strings.h>

// The network sees the stones alone, with each side to move, so passes cannot change its mind.
static bool ask_ownership(hr_gtp_engine *engine, float *belief, hr_error *err) {
    hr_go_board bare;
    hr_go_output output;
    hr_go_start(&bare, engine->board.size, engine->board.komi);
    for (hr_go_color color = HR_GO_BLACK; color <= HR_GO_WHITE; color++) {
        if (!hr_go_set_up(&bare, engine->board.stones, color, err) ||
            !hr_go_thinker_set_board(engine->judge, &bare, err))
            return false;
        hr_go_thinker_judge(engine->judge, &output);
        for (int point = 0; point < hr_go_pass(&bare); point++)
            belief[point] += output.ownership[point] / (color == HR_GO_BLACK ? 2.0F : -2.0F);
    }
    return true;
}

bool hr_gtp_judge(hr_gtp_engine *engine, hr_error *err) {
    const hr_go_board *board = &engine->board, *judged = &engine->judged;
    if (judged->size == board->size && judged->komi == board->komi && judged->hash == board->hash)
        return true;
    float belief[HR_GO_MAX_POINTS] = {0};
    if (engine->network->shape.architecture == HR_GO_FAST && !ask_ownership(engine, belief, err))
        return false;
    hr_go_status_of(board, belief, &engine->status);
    hr_go_copy(&engine->judged, board);
    return true;
}

bool hr_gtp_final_score(hr_gtp_engine *engine, hr_error *err) {
    if (!hr_gtp_judge(engine, err))
        return false;
    float lead = engine->status.lead;
    if (lead == 0)
        hr_buf_putc(&engine->answer, '0');
    else
        hr_buf_printf(&engine->answer, "%c+%g", lead > 0 ? 'B' : 'W', fabsf(lead));
    return true;
}

bool hr_gtp_final_status_list(hr_gtp_engine *engine, hr_error *err) {
    static const char *const names[] = {
        [HR_GO_ALIVE] = "alive", [HR_GO_DEAD] = "dead", [HR_GO_SEKI] = "seki"};
    const char *word = engine->request.words[0];
    hr_go_fate fate = HR_GO_ALIVE;
    while (strcasecmp(word, names[fate]) != 0)
        if (++fate > HR_GO_SEKI)
            return hr_reject(err, "syntax error: '%.40s' is not alive, dead or seki", word);
    if (!hr_gtp_judge(engine, err))
        return false;
    const hr_go_board *board = &engine->board;
    bool listed[HR_GO_MAX_POINTS] = {0};
    for (int point = 0; point < hr_go_pass(board); point++) {
        if (engine->status.fates[point] != fate || listed[point])
            continue;
        uint16_t members[HR_GO_MAX_POINTS];
        int count = hr_go_list_chain(board, point, members);
        for (int i = 0; i < count; i++) {
            listed[members[i]] = true;
            hr_buf_printf(&engine->answer, "%s%c", hr_go_vertex_of(board->size, members[i]).text,
                          i + 1 < count ? ' ' : '\n');
        }
    }
    return true;
}

static void append_letters(hr_buf *out, int size) {
    hr_buf_puts(out, "\n  ");
    for (int x = 0; x < size; x++)
        hr_buf_printf(out, " %c", hr_go_vertex_of(size, x).text[0]);
}

bool hr_gtp_showboard(hr_gtp_engine *engine, hr_error *err) {
    (void)err;
    const hr_go_board *board = &engine->board;
    hr_buf *out = &engine->answer;
    append_letters(out, board->size);
    for (int y = board->size; y-- > 0;) {
        hr_buf_printf(out, "\n%2d", y + 1);
        for (int x = 0; x < board->size; x++)
            hr_buf_printf(out, " %c", ".XO"[board->stones[y * board->size + x]]);
        hr_buf_printf(out, " %d", y + 1);
    }
    append_letters(out, board->size);
    hr_buf_printf(out, "\n%s to move, komi %g",
                  board->to_move == HR_GO_BLACK ? "Black (X)" : "White (O)", board->komi);
    if (board->recent[0] != HR_GO_NO_MOVE)
        hr_buf_printf(out, ", last move %s", hr_go_vertex_of(board->size, board->recent[0]).text);
    return true;
}

// From the top row down, as GoGui reads them.
static void append_grid(hr_buf *out, int size, const float *values, int decimals) {
    for (int y = size; y-- > 0;)
        for (int x = 0; x < size; x++)
            hr_buf_printf(out, "%c%.*f", x ? ' ' : '\n', decimals, values[y * size + x]);
}

bool hr_gtp_ownership(hr_gtp_engine *engine, hr_error *err) {
    if (!hr_gtp_judge(engine, err))
        return false;
    append_grid(&engine->answer, engine->board.size, engine->status.ownership, 2);
    return true;
}

bool hr_gtp_policy(hr_gtp_engine *engine, hr_error *err) {
    if (!hr_go_thinker_set_board(engine->judge, &engine->board, err))
        return false;
    hr_go_think(engine->judge, 1, INFINITY, &engine->thought);
    float percent[HR_GO_MAX_MOVES] = {0};
    for (int i = 0; i < engine->thought.root.move_count; i++)
        percent[engine->thought.moves[i].move] = 100 * engine->thought.moves[i].prior;
    append_grid(&engine->answer, engine->board.size, percent, 0);
    return true;
}
