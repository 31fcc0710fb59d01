// Leela Zero's live analysis: its arguments and its lines.
#include "base/clock.h"
#include "base/memory.h"
#include "go/gtp/engine.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum {
    LONGEST_VARIATION = 40,
    MOST_VISITS = 1 << 30,
};

static const double slice = 0.01; // between two looks at the input

// A point, a pass, or a rectangle between two corners: A1:C3.
static bool mark_item(char *item, int size, bool *marked, hr_error *err) {
    char *colon = strchr(item, ':');
    if (colon)
        *colon = '\0';
    int from, to;
    if (!hr_gtp_read_move(item, size, &from, err) ||
        !hr_gtp_read_move(colon ? colon + 1 : item, size, &to, err))
        return false;
    if (colon && hr_max(from, to) == size * size)
        return hr_reject(err, "syntax error: a pass is no corner of a rectangle");
    for (int y = hr_min(from, to) / size; y <= hr_max(from, to) / size; y++)
        for (int x = hr_min(from % size, to % size); x <= hr_max(from % size, to % size); x++)
            marked[y * size + x] = true;
    return true;
}

static bool mark_list(const char *list, int size, bool *marked, hr_error *err) {
    for (const char *at = list; *at; at += strspn(at, ",")) {
        char item[40];
        int length = (int)strcspn(at, ",");
        snprintf(item, sizeof item, "%.*s", length, at);
        if (strcasecmp(item, "resign") != 0 && !mark_item(item, size, marked, err))
            return false;
        at += length;
    }
    return true;
}

// Takes COLOR VERTICES TURNS, and raises those moves' entries in `turns`.
static bool read_moves(const char *const *words, int size, int (*turns)[HR_GO_MAX_MOVES],
                       hr_error *err) {
    hr_go_color color;
    bool marked[HR_GO_MAX_MOVES] = {0};
    int count;
    if (!hr_gtp_read_color(words[0], &color, err) || !mark_list(words[1], size, marked, err) ||
        !hr_gtp_read_integer(words[2], &count, err))
        return false;
    for (int move = 0; move < HR_GO_MAX_MOVES; move++)
        if (marked[move])
            turns[color][move] = hr_max(turns[color][move], count);
    return true;
}

static void bar_all_but(const int *allowed, int *barred) {
    int turns = 0;
    for (int move = 0; move < HR_GO_MAX_MOVES; move++)
        turns = hr_max(turns, allowed[move]);
    for (int move = 0; move < HR_GO_MAX_MOVES; move++)
        if (!allowed[move])
            barred[move] = hr_max(barred[move], turns);
}

bool hr_gtp_read_analysis(const hr_gtp_engine *engine, hr_gtp_analysis *analysis, hr_error *err) {
    *analysis =
        (hr_gtp_analysis){.color = engine->board.to_move, .bars.from = engine->board.move_count};
    int allowed[HR_GO_WHITE + 1][HR_GO_MAX_MOVES] = {0}, centiseconds = 100;
    const char *const *at = engine->request.words, *const *end = at + engine->request.count;
    while (at < end) {
        const char *word = *at++;
        bool allows = strcasecmp(word, "allow") == 0, ok;
        if (isdigit((uint8_t)*word)) {
            ok = hr_gtp_read_integer(word, &centiseconds, err);
        } else if (strcasecmp(word, "interval") == 0 && at < end) {
            ok = hr_gtp_read_integer(*at++, &centiseconds, err);
        } else if (strcasecmp(word, "minmoves") == 0 && at < end) {
            ok = hr_gtp_read_integer(*at++, &analysis->least_moves, err);
        } else if ((allows || strcasecmp(word, "avoid") == 0) && end - at >= 3) {
            ok = read_moves(at, engine->board.size, allows ? allowed : analysis->bars.turns, err);
            at += 3;
        } else {
            ok = hr_gtp_read_color(word, &analysis->color, err) ||
                 hr_reject(err,
                           "syntax error at '%.40s': give [COLOR] [[interval] CENTISECONDS] "
                           "[minmoves N] [avoid|allow COLOR VERTICES TURNS]",
                           word);
        }
        if (!ok)
            return false;
    }
    for (hr_go_color color = HR_GO_BLACK; color <= HR_GO_WHITE; color++)
        bar_all_but(allowed[color], analysis->bars.turns[color]);
    analysis->interval = centiseconds / 100.0;
    return true;
}

bool hr_gtp_pose(hr_gtp_engine *engine, const hr_gtp_analysis *analysis, hr_error *err) {
    hr_go_board board;
    hr_go_copy(&board, &engine->board);
    board.to_move = analysis->color;
    if (!hr_go_thinker_set_board(engine->thinker, &board, err))
        return false;
    hr_go_thinker_bar(engine->thinker, &analysis->bars);
    return true;
}

void hr_gtp_think(hr_gtp_engine *engine, int visits, double seconds) {
    hr_go_think(engine->thinker, hr_min(visits, MOST_VISITS), seconds, &engine->thought);
}

static int ten_thousandths(double share) {
    return (int)(10000 * fmin(fmax(share, 0), 1));
}

static void append_move(hr_gtp_engine *engine, int order) {
    const hr_move_report *report = &engine->thought.moves[order];
    int size = engine->board.size;
    // The tree keeps no variance, so the bound takes the largest that this mean allows.
    double rate = (1 + report->value) / 2;
    double bound = report->visits > 1 ? rate - 2 * sqrt(rate * (1 - rate) / report->visits) : 0;
    hr_buf_printf(
        &engine->answer, "%sinfo move %s visits %d winrate %d prior %d lcb %d order %d pv",
        order ? " " : "", hr_go_vertex_of(size, report->move).text, report->visits,
        ten_thousandths(rate), ten_thousandths(report->prior), ten_thousandths(bound), order);
    uint16_t line[LONGEST_VARIATION];
    int length = hr_search_line(hr_go_thinker_search(engine->thinker), report->move, line,
                                LONGEST_VARIATION);
    for (int i = 0; i < length; i++)
        hr_buf_printf(&engine->answer, " %s", hr_go_vertex_of(size, line[i]).text);
}

void hr_gtp_send_analysis(hr_gtp_engine *engine, const hr_gtp_analysis *analysis) {
    const hr_go_thought *thought = &engine->thought;
    if (analysis->interval == 0)
        return;
    for (int i = 0; i < thought->root.move_count; i++)
        if (i < hr_max(1, analysis->least_moves) || thought->moves[i].visits)
            append_move(engine, i);
    hr_buf_putc(&engine->answer, '\n');
    if (!engine->answer.failed)
        hr_gtp_send(&engine->channel, hr_buf_text(&engine->answer));
    hr_buf_truncate(&engine->answer, 0);
}

bool hr_gtp_analyze(hr_gtp_engine *engine, hr_error *err) {
    hr_gtp_analysis analysis;
    if (!hr_gtp_read_analysis(engine, &analysis, err) || !hr_gtp_pose(engine, &analysis, err))
        return false;
    hr_gtp_begin_stream(engine);
    hr_gtp_channel *channel = &engine->channel;
    const hr_search_report *root = &engine->thought.root;
    double interval = analysis.interval > 0 ? analysis.interval : INFINITY;
    double due = hr_now() + interval;
    bool sent = false;
    hr_gtp_think(engine, 2, INFINITY); // so that a move has a visit to show
    for (;;) {
        bool spent = root->full || root->solved || root->visits >= MOST_VISITS;
        if (hr_gtp_has_input(channel, spent ? due - hr_now() : 0) || channel->ended ||
            channel->write_failure)
            break;
        if (!spent)
            hr_gtp_think(engine, MOST_VISITS, slice);
        if (hr_now() >= due) {
            hr_gtp_send_analysis(engine, &analysis);
            due = hr_now() + interval;
            sent = true;
        }
    }
    if (!sent)
        hr_gtp_send_analysis(engine, &analysis);
    return true;
}
