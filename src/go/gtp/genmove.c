// Choosing a move: how long to search, and whether to pass or resign.
#include "base/clock.h"
#include "go/gtp/engine.h"

#include <math.h>

enum {
    DEFAULT_VISITS = 1600,
    VISITS_TO_RESIGN = 50, // fewer are little more than the network's first guess
};

static const double longest_slice = 0.02;

typedef struct {
    hr_gtp_analysis analysis;
    hr_go_manner manner;
    bool streams, plays;
    double start;
    hr_move_report choice;
} turn;

static hr_go_stage stage_of(const hr_go_board *board) {
    hr_go_stage stage = {.size = board->size};
    for (int point = 0; point < hr_go_pass(board); point++)
        stage.empty_points += !board->stones[point];
    // A position may have been set up, without moves.
    int stones = hr_go_pass(board) - stage.empty_points;
    stage.move_count = stones > board->move_count ? stones : board->move_count;
    return stage;
}

static hr_go_progress progress_of(const hr_go_thought *thought, double elapsed, int kept_visits) {
    const hr_move_report *best = &thought->moves[0];
    const hr_move_report *rival = &thought->moves[thought->root.move_count > 1];
    return (hr_go_progress){.elapsed = elapsed,
                            .visits = thought->root.visits,
                            .new_visits = thought->root.visits - kept_visits,
                            .choices = thought->root.move_count,
                            .best_visits = best->visits,
                            .rival_visits = rival->visits,
                            .best_value = best->value,
                            .rival_value = rival->value};
}

static bool choose(hr_gtp_engine *engine, turn *self, hr_error *err) {
    const hr_go_board *board = hr_search_root(hr_go_thinker_search(engine->thinker));
    const hr_move_report *moves = engine->thought.moves;
    int pass = hr_go_pass(board);
    bool passes = moves[0].move == pass;
    self->choice = moves[0];
    if ((!passes && self->manner != HR_GO_PASS_EARLY) || engine->thought.root.move_count == 1 ||
        self->analysis.bars.turns[board->to_move][pass])
        return true;
    if (!hr_gtp_judge(engine, err))
        return false;
    if (hr_go_should_pass(board, &engine->status, self->manner, passes, moves[0].value))
        self->choice.move = pass;
    else if (passes)
        self->choice = moves[1];
    return true;
}

static bool search(hr_gtp_engine *engine, turn *self, hr_error *err) {
    const hr_gtp_analysis *analysis = &self->analysis;
    const hr_go_clock *clock = &engine->clocks[analysis->color];
    const hr_search_report *root = &engine->thought.root;
    bool timed = hr_go_clock_runs(clock);
    int visits = engine->options.visits;
    if (!visits)
        visits = timed ? INT32_MAX : DEFAULT_VISITS;
    hr_go_allowance allowance = {INFINITY, INFINITY};
    if (timed)
        allowance = hr_go_clock_allow(clock, engine->options.lag, stage_of(&engine->board));
    // In one piece, a search on one thread repeats from its seed.
    double slice = timed || self->streams ? fmin(longest_slice, allowance.usual / 10) : INFINITY;
    // Commands that were already waiting are a script's, and no request to move now.
    bool listens = self->streams && !hr_gtp_has_input(&engine->channel, 0);
    double due = self->start + analysis->interval, overrun = 0;

    hr_gtp_think(engine, 1, 0);
    int kept_visits = root->visits, seen_visits = 0;
    for (;;) {
        // Each time, so that judging a pass is paid for from the allowance.
        if (!choose(engine, self, err))
            return false;
        double now = hr_now(), elapsed = now - self->start;
        double left = allowance.most - elapsed - overrun;
        if (root->visits >= visits || root->visits == seen_visits || root->full || root->solved ||
            left <= 0 || (listens && hr_gtp_has_input(&engine->channel, 0)) ||
            (timed && hr_go_clock_should_move(allowance,
                                              progress_of(&engine->thought, elapsed, kept_visits))))
            return true;
        if (self->streams && now >= due) {
            hr_gtp_send_analysis(engine, analysis);
            due = now + analysis->interval;
        }
        seen_visits = root->visits;
        hr_gtp_think(engine, visits, fmin(slice, left));
        overrun = fmax(overrun, hr_now() - now - fmin(slice, left));
    }
}

// Not in the opening, and later still against a handicap, where White starts out lost.
static bool resigns(const hr_gtp_engine *engine, const turn *self) {
    const hr_go_board *board = &engine->board;
    const hr_search_report *root = &engine->thought.root;
    bool gave_stones = engine->record.handicap && self->analysis.color == HR_GO_WHITE;
    bool ends_anyway = board->passes && self->choice.move == hr_go_pass(board);
    return self->manner != HR_GO_PASS_LAST && !ends_anyway &&
           board->move_count >= hr_go_pass(board) / (gave_stones ? 2 : 4) &&
           (root->visits >= VISITS_TO_RESIGN || root->solved) &&
           (1 + fmaxf(root->value, engine->thought.moves[0].value)) / 2 < engine->options.resign;
}

static bool take_turn(hr_gtp_engine *engine, turn *self, hr_error *err) {
    hr_go_color color = self->analysis.color;
    self->start = hr_now();
    if (engine->options.pass_early && self->manner == HR_GO_PASS_SAFELY)
        self->manner = HR_GO_PASS_EARLY;
    if (!hr_gtp_pose(engine, &self->analysis, err))
        return false;
    if (self->streams)
        hr_gtp_begin_stream(engine);
    if (!search(engine, self, err))
        return false;
    if (self->streams)
        hr_gtp_send_analysis(engine, &self->analysis);
    bool resigned = resigns(engine, self);
    hr_buf_printf(&engine->answer, self->streams ? "play %s\n" : "%s",
                  resigned ? "resign"
                           : hr_go_vertex_of(engine->board.size, self->choice.move).text);
    if (resigned || !self->plays)
        return true;
    if (!hr_gtp_add_move(engine, color, self->choice.move, err))
        return false;
    double charged = hr_now() - self->start + engine->options.lag;
    engine->clocks[color] = hr_go_clock_after_move(engine->clocks[color], charged);
    return true;
}

static bool move_quietly(hr_gtp_engine *engine, turn *self, hr_error *err) {
    return hr_gtp_read_color(engine->request.words[0], &self->analysis.color, err) &&
           take_turn(engine, self, err);
}

bool hr_gtp_genmove(hr_gtp_engine *engine, hr_error *err) {
    return move_quietly(engine, &(turn){.plays = true}, err);
}

bool hr_gtp_reg_genmove(hr_gtp_engine *engine, hr_error *err) {
    return move_quietly(engine, &(turn){.plays = false}, err);
}

bool hr_gtp_genmove_cleanup(hr_gtp_engine *engine, hr_error *err) {
    return move_quietly(engine, &(turn){.plays = true, .manner = HR_GO_PASS_LAST}, err);
}

bool hr_gtp_genmove_analyze(hr_gtp_engine *engine, hr_error *err) {
    turn self = {.plays = true, .streams = true};
    return hr_gtp_read_analysis(engine, &self.analysis, err) && take_turn(engine, &self, err);
}
