// The course of a game of self-play, with scripted searches, and the rating of a match.
#include "support/support.h"
#include "task/go/contest.h"
#include "task/go/duel.h"
#include "task/go/referee.h"

#include <math.h>

enum { SIZE = 5, PASS = SIZE * SIZE };

typedef struct {
    hr_go_settings settings;
    hr_go_preferences preferences;
    hr_game game;
    hr_search *search;
    hr_go_duel duel;
} table;

static void start(table *self, hr_go_resigning resign, double audit_share) {
    *self = (table){.settings = {.method = HR_SEARCH_GUMBEL,
                                 .visits = 2,
                                 .full_share = 1,
                                 .resign = resign,
                                 .resign_value = 0.8,
                                 .audit_share = audit_share}};
    self->game = hr_go_game(SIZE, &self->preferences);
    assert_ok(hr_search_open(&self->search, &self->game, 1 << 16, &test_error) &&
              hr_go_duel_open(&self->duel, &self->settings,
                              &(hr_go_shape){.size = SIZE, .komi = 0.5F}, &test_error));
    hr_go_duel_start(&self->duel, self->search, 1);
}

static void finish(table *self) {
    hr_search_close(self->search);
    hr_go_episode_free(&self->duel.episode);
}

static bool play(table *self, int move, float value_for_black) {
    bool black = ((const hr_go_board *)hr_search_root(self->search))->to_move == HR_GO_BLACK;
    hr_move_report report = {.move = move,
                             .visits = 1,
                             .value = black ? value_for_black : -value_for_black,
                             .target = 1};
    return hr_go_duel_move(&self->duel, self->search, &report, 1);
}

// Black fills the second and first rows and White the fourth and fifth. Returns the turns played.
static size_t play_rows(table *self, size_t until, float value_for_black) {
    const size_t *count = &self->duel.episode.record.count;
    for (bool going = true; going && *count < until;) {
        int own = (int)*count / 2, point = own < SIZE ? SIZE + own : own - SIZE;
        going = play(self, *count % 2 ? PASS - 1 - point : point, value_for_black);
    }
    return *count;
}

static void test_a_resigned_game_stops_on_the_losers_turn_without_owners(void **state) {
    (void)state;
    table self;
    start(&self, HR_GO_RESIGN_STOP, 0);
    assert_int_equal(play_rows(&self, 16, 0.9F), 11);
    const hr_go_episode *episode = &self.duel.episode;
    require(episode->record.ending == HR_GO_BY_RESIGNATION && !episode->has_owners);
    require(episode->record.winner == HR_GO_BLACK && episode->values[1] == 0.9F);
    finish(&self);
}

static void test_a_decided_game_is_finished_quickly_unless_hope_returns(void **state) {
    (void)state;
    table self;
    start(&self, HR_GO_RESIGN_FINISH, 0);
    play_rows(&self, 12, -0.9F);
    require(self.duel.effort == HR_GO_FINISHING && self.duel.resigned == HR_GO_BLACK);
    play_rows(&self, 13, -0.6F);
    require(self.duel.effort == HR_GO_FINISHING);
    play_rows(&self, 15, 0);
    require(self.duel.effort == HR_GO_FULL && play(&self, PASS, 0) && !play(&self, PASS, 0));
    const hr_go_episode *episode = &self.duel.episode;
    assert_int_equal(hr_go_episode_samples(episode), 17 - 4);
    require(episode->record.winner == HR_GO_WHITE && episode->record.margin == 0.5F);
    require(episode->has_owners && episode->owners[4] == 1 && episode->owners[12] == 0);
    finish(&self);
}

static void test_a_sure_but_narrow_win_is_recorded_as_sure(void **state) {
    (void)state;
    table self;
    start(&self, HR_GO_RESIGN_NEVER, 0);
    self.settings.lead_share = 0.25;
    play_rows(&self, 2, -0.75F);
    require(self.duel.episode.values[0] == -1 && self.duel.episode.values[1] == -1);
    finish(&self);
}

static void test_an_audited_game_notes_who_would_have_resigned(void **state) {
    (void)state;
    table self;
    start(&self, HR_GO_RESIGN_STOP, 1);
    assert_int_equal(play_rows(&self, 16, 0.9F), 16);
    require(self.duel.resigned == HR_GO_WHITE && self.duel.effort == HR_GO_FULL);
    finish(&self);
}

static void test_a_game_that_meets_the_cap_has_no_result(void **state) {
    (void)state;
    table self;
    start(&self, HR_GO_RESIGN_NEVER, 1);
    for (bool going = true; going;) {
        uint16_t moves[HR_GO_MAX_MOVES];
        int count = hr_go_legal_moves(hr_search_root(self.search), moves);
        going =
            play(&self, moves[hr_random_between(&self.duel.random, 0, hr_max(0, count - 2))], 1);
    }
    const hr_go_episode *episode = &self.duel.episode;
    assert_int_equal(episode->record.count, hr_go_most_turns(SIZE));
    require(isnan(hr_go_episode_outcome(episode)) && !episode->has_owners);
    finish(&self);
}

static void test_ratings(void **state) {
    (void)state;
    double error;
    hr_go_contest contest = {.rivals = {{NULL, 99, 74.5}, {NULL, 99, 24.5}}, .rival_count = 1};
    assert_near(hr_go_contest_rating(&contest, (double[]){100}, &error), 100 + 400 * log10(3),
                1e-6);
    assert_near(error, 400 / log(10) / sqrt(100 * 0.75 * 0.25), 1e-6);
    contest.rival_count = 2;
    assert_near(hr_go_contest_rating(&contest, (double[]){-100, 500}, &error), 200, 1e-6);
    contest = (hr_go_contest){.rivals = {{NULL, 10, 10}}, .rival_count = 1};
    assert_near(hr_go_contest_rating(&contest, (double[]){0}, &error), 400 * log10(21), 1e-6);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_resigned_game_stops_on_the_losers_turn_without_owners),
        cmocka_unit_test(test_a_decided_game_is_finished_quickly_unless_hope_returns),
        cmocka_unit_test(test_a_sure_but_narrow_win_is_recorded_as_sure),
        cmocka_unit_test(test_an_audited_game_notes_who_would_have_resigned),
        cmocka_unit_test(test_a_game_that_meets_the_cap_has_no_result),
        cmocka_unit_test(test_ratings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
