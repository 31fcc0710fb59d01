#include "task/go/contest.h"

#include "base/random.h"
#include "go/record.h"
#include "go/thinker.h"
#include "task/go/hall.h"
#include "task/go/referee.h"

#include <math.h>
#include <stdlib.h>

enum { SEATS_A_THREAD = 32, BISECTIONS = 60 };

// Openings stray further than the policy would, or a sharp one would repeat a few games.
static const float opening_temperature = 1.5F, resign_value = 0.88F;
static const double elo_unit = 400 / M_LN10, widest_rating = 1e5;

typedef struct {
    int number, streak;
} game;

typedef struct {
    hr_go_contest *contest;
    hr_go_hall *hall;
    hr_go_mind minds[1 + HR_GO_MOST_RIVALS]; // the challenger's first
    game *games;                             // by seat
    atomic_int next_game, played[HR_GO_MOST_RIVALS], half_points[HR_GO_MOST_RIVALS];
} match;

static int rival_of(const hr_go_contest *contest, int number) {
    return (int)((int64_t)(number / 2) * contest->rival_count / hr_ceil_div(contest->games, 2));
}

static hr_go_color challenger_color(int number) {
    return number % 2 ? HR_GO_WHITE : HR_GO_BLACK;
}

static bool is_opening(const hr_go_board *board) {
    return board->move_count < board->size / 2;
}

// The challenger plays both sides of the opening, so that a pair shares it.
static void begin_search(match *self, int index) {
    hr_go_seat *seat = hr_go_hall_seat(self->hall, index);
    const hr_go_board *board = hr_go_seat_board(seat);
    int number = self->games[index].number;
    bool own = is_opening(board) || board->to_move == challenger_color(number);
    hr_search_options options =
        hr_search_defaults(HR_SEARCH_GUMBEL, is_opening(board) ? 0 : self->contest->visits);
    seat->mind = &self->minds[own ? 0 : 1 + rival_of(self->contest, number)];
    hr_search_set_root(seat->search, board);
    hr_search_begin(seat->search, &options);
}

static void start_game(match *self, int index) {
    hr_go_seat *seat = hr_go_hall_seat(self->hall, index);
    const hr_go_shape *shape = &self->contest->network->shape;
    self->games[index] = (game){.number = self->next_game++};
    seat->mind = NULL;
    if (self->games[index].number >= self->contest->games)
        return;
    hr_go_board board;
    hr_go_start(&board, shape->size, shape->komi);
    hr_search_set_root(seat->search, &board);
    begin_search(self, index);
}

static void end_game(match *self, int index, hr_go_color loser) {
    int number = self->games[index].number, rival = rival_of(self->contest, number);
    self->played[rival]++;
    self->half_points[rival] += !loser ? 1 : loser == challenger_color(number) ? 0 : 2;
    start_game(self, index);
}

static void searched(void *context, int index, hr_move_report *moves, int count) {
    match *self = context;
    game *own = &self->games[index];
    hr_search *search = hr_go_hall_seat(self->hall, index)->search;
    const hr_go_board *board = hr_search_root(search);
    hr_go_color loser = HR_GO_EMPTY;
    int move = moves[0].move;
    if (is_opening(board)) {
        uint64_t pair = hr_random_key(self->contest->seed, (uint64_t)own->number / 2);
        move = hr_go_draw_opening(board, moves, count, opening_temperature,
                                  hr_random_key(pair, (uint64_t)board->move_count));
    } else {
        float sign = board->to_move == HR_GO_BLACK ? 1 : -1;
        loser = hr_go_track_loser(&own->streak, board, sign * hr_go_searched_value(moves, count),
                                  resign_value);
    }
    hr_search_advance(search, move);
    int8_t owners[HR_GO_MAX_POINTS];
    float lead;
    if (hr_go_is_finished(board, true, owners, &lead))
        end_game(self, index, hr_go_leader(-lead));
    else if (loser || board->move_count == hr_go_most_turns(board->size))
        end_game(self, index, loser);
    else
        begin_search(self, index);
}

static bool open_hall(match *self, const hr_go_contest *contest, size_t *bytes, hr_error *err) {
    hr_go_hall_plan plan = {
        .network = contest->network,
        .team = contest->team,
        .preferences = hr_go_playing_preferences(&contest->network->shape),
        .seats = hr_min(contest->games, SEATS_A_THREAD * hr_team_threads(contest->team)),
        .visits = contest->visits,
        .searched = searched,
        .context = self};
    return hr_go_hall_open(&self->hall, &plan, bytes, err);
}

bool hr_go_contest_bytes(const hr_go_contest *contest, size_t *bytes, hr_error *err) {
    match self = {0};
    bool ok = open_hall(&self, contest, bytes, err);
    if (ok)
        *bytes += HR_COUNT(self.minds) *
                  hr_go_prepared_bytes(contest->network, contest->network->shape.size);
    hr_go_hall_close(self.hall);
    return ok;
}

static bool prepare(match *self, hr_error *err) {
    const hr_go_contest *contest = self->contest;
    size_t bytes;
    if (!open_hall(self, contest, &bytes, err) || !hr_go_hall_load(self->hall, err))
        return false;
    for (int i = 0; i <= contest->rival_count; i++) {
        hr_go_mind *mind = &self->minds[i];
        mind->key = hr_random_key(~contest->seed, (uint64_t)i);
        if (!hr_go_prepared_open(&mind->prepared, contest->network, contest->network->shape.size,
                                 err))
            return false;
        hr_go_prepared_update(mind->prepared,
                              i ? contest->rivals[i - 1].values : contest->challenger);
    }
    self->games = calloc((size_t)hr_go_hall_seats(self->hall), sizeof *self->games);
    return self->games || hr_no_memory(err);
}

bool hr_go_contest_play(hr_go_contest *contest, hr_error *err) {
    match self = {.contest = contest};
    bool ok = prepare(&self, err);
    for (int i = 0; ok && i < hr_go_hall_seats(self.hall); i++)
        start_game(&self, i);
    hr_team_enter(contest->team);
    while (ok && !(contest->stop && atomic_load(contest->stop)) && hr_go_hall_run(self.hall))
        continue;
    hr_team_leave(contest->team);
    for (int i = 0; i < contest->rival_count; i++) {
        contest->rivals[i].games = self.played[i];
        contest->rivals[i].points = self.half_points[i] / 2.0;
    }
    for (size_t i = 0; i < HR_COUNT(self.minds); i++)
        hr_go_prepared_close(self.minds[i].prepared);
    hr_go_hall_close(self.hall);
    free(self.games);
    return ok;
}

double hr_go_contest_rating(const hr_go_contest *contest, const double *ratings, double *error) {
    double low = -widest_rating, high = widest_rating, information = 0;
    for (int round = 0; round < BISECTIONS; round++) {
        double rating = (low + high) / 2, surplus = 0, drawn = 1.0 / contest->rival_count;
        information = 0;
        for (int i = 0; i < contest->rival_count; i++) {
            double chance = 1 / (1 + exp((ratings[i] - rating) / elo_unit));
            double games = contest->rivals[i].games + drawn;
            surplus += contest->rivals[i].points + drawn / 2 - games * chance;
            information += games * chance * (1 - chance);
        }
        *(surplus > 0 ? &low : &high) = rating;
    }
    *error = elo_unit / sqrt(information);
    return (low + high) / 2;
}
