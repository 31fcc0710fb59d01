// The clock on simulated time, against a referee that keeps its own.
#include "base/random.h"
#include "go/gtp/clock.h"
#include "support/support.h"

#include <math.h>

static const hr_go_stage middle = {.size = 9, .empty_points = 50, .move_count = 32};

typedef struct {
    hr_time_control control;
    double main, period;
    int count;
    bool counts_crossing; // referees differ on the move during which the main time ends
} referee;

static referee referee_of(hr_time_control control, bool counts_crossing) {
    return (referee){control, control.main, control.period, control.count, counts_crossing};
}

// False if the flag fell, or a Japanese period was lost.
static bool charge(referee *self, double seconds) {
    bool crossing = self->main > 0;
    double over = seconds - self->main;
    self->main = fmax(0, -over);
    if (over <= 0 || self->control.system == HR_TIME_ABSOLUTE)
        return over <= 0;
    if (over > self->period)
        return false;
    if (self->control.system == HR_TIME_JAPANESE || (crossing && !self->counts_crossing))
        return true;
    self->period -= over;
    if (--self->count == 0) {
        self->period = self->control.period;
        self->count = self->control.count;
    }
    return true;
}

static hr_time_control random_control(hr_random *random, double lag, int points) {
    hr_time_control control = {.system =
                                   hr_random_between(random, HR_TIME_ABSOLUTE, HR_TIME_JAPANESE)};
    double a_move = (lag + 0.01) * (1.1 + 100 * pow(hr_random_uniform(random), 4));
    if (control.system == HR_TIME_ABSOLUTE) {
        control.main = 2 * a_move * points;
        return control;
    }
    control.main =
        hr_random_between(random, 0, 2) ? hr_random_uniform(random) * a_move * points : 0;
    control.count = (int)hr_random_between(random, 1, 25);
    control.period = control.system == HR_TIME_CANADIAN ? a_move * control.count : a_move;
    return control;
}

// Games go on until dead stones are captured. Some controllers report the time, in whole seconds,
// and some change the settings on the way.
static void test_it_never_loses_on_time(void **state) {
    (void)state;
    for (uint64_t game = 0; game < 20000; game++) {
        hr_random random = {hr_random_key(1, game)};
        int size = (int)hr_random_between(&random, 5, 19), points = size * size;
        double lag = pow(10, -3 * hr_random_uniform(&random)), greed = hr_random_uniform(&random);
        double least_lag = game % 2 ? lag : 0;
        int64_t reports = hr_random_between(&random, 0, 2);
        int64_t change = hr_random_between(&random, 1, 3 * (int64_t)points);
        referee judge = {0};
        hr_go_clock clock = {0};
        for (int move = 0; move < 1.4 * points; move += 2) {
            if (!move || move / 2 == change / 2) {
                judge = referee_of(random_control(&random, lag, points), game % 3);
                clock = hr_go_clock_start(judge.control);
            }
            bool in_main = judge.main > 0 || judge.control.system == HR_TIME_ABSOLUTE;
            double left = in_main ? judge.main : judge.period;
            if (reports)
                clock = hr_go_clock_told(clock, reports == 1 ? left : floor(left),
                                         in_main ? 0 : judge.count);
            hr_go_stage stage = {size, (int)fmax(points - move, points / 5.0), move};
            hr_go_allowance allowed = hr_go_clock_allow(&clock, lag, stage);
            require(allowed.usual >= 0 && allowed.usual <= allowed.most);
            double spent = hr_random_uniform(&random) < greed ? allowed.most : allowed.usual / 4;
            spent += 0.002 * hr_random_uniform(&random);
            if (!charge(&judge, spent + least_lag + (lag - least_lag) * hr_random_uniform(&random)))
                fail_at(__FILE__, __LINE__, "game %d, move %d, system %d", (int)game, move,
                        judge.control.system);
            clock = hr_go_clock_after_move(clock, spent + lag);
        }
    }
}

static hr_go_allowance allow(hr_time_control control, double lag, hr_go_stage stage) {
    hr_go_clock clock = hr_go_clock_start(control);
    return hr_go_clock_allow(&clock, lag, stage);
}

static void test_it_uses_its_time(void **state) {
    (void)state;
    hr_go_clock clock = hr_go_clock_start((hr_time_control){HR_TIME_ABSOLUTE, 300, 0, 0});
    for (int move = 0; move < 60; move += 2) {
        hr_go_allowance allowed = hr_go_clock_allow(&clock, 0.1, (hr_go_stage){9, 81 - move, move});
        clock = hr_go_clock_after_move(clock, allowed.usual);
    }
    require(clock.main > 60 && clock.main < 150);

    hr_time_control japanese = {HR_TIME_JAPANESE, 0, 10, 3};
    hr_go_allowance allowed = allow(japanese, 1, middle);
    require(allowed.usual > 5 && allowed.most > 8 && allowed.most < 9);
    require(allow(japanese, 1, (hr_go_stage){9, 81, 0}).usual < allowed.usual / 2);
    require(allow(japanese, 20, middle).most == 0);
    japanese.main = 300;
    require(allow(japanese, 1, middle).usual > allowed.usual + 5);

    allowed = allow((hr_time_control){HR_TIME_CANADIAN, 0, 100, 10}, 1, middle);
    require(allowed.usual > 8 && allowed.usual < 9 && allowed.most > 20);
}

static void test_settings_and_reports(void **state) {
    (void)state;
    hr_go_clock clock = hr_go_clock_start((hr_time_control){HR_TIME_CANADIAN, 0, 0, 0});
    require(!hr_go_clock_runs(&clock));
    clock = hr_go_clock_told(clock, 5, 0);
    require(!hr_go_clock_runs(&clock));

    clock = hr_go_clock_told((hr_go_clock){0}, 0, 0);
    require(!hr_go_clock_runs(&clock));
    clock = hr_go_clock_told(clock, 50, 0);
    require(clock.control.system == HR_TIME_ABSOLUTE && clock.main == 50);
    clock = hr_go_clock_told(clock, 20, 4);
    require(clock.control.system == HR_TIME_CANADIAN && clock.main == 0 && clock.period == 20);

    // A period that is reported without its count is not main time on top of it.
    clock = hr_go_clock_told(hr_go_clock_start((hr_time_control){HR_TIME_CANADIAN, 0, 5, 1}), 5, 0);
    require(hr_go_clock_allow(&clock, 0, middle).most < 5);
}

// At 1,000 visits a second, which two moves share in these parts.
static double time_taken(double best, double rival, float rival_value, int kept) {
    hr_go_progress progress = {.choices = 30, .rival_value = rival_value};
    do {
        progress.elapsed += 0.01;
        progress.new_visits += 10;
        progress.visits = kept + progress.new_visits;
        progress.best_visits = (int)(best * progress.visits);
        progress.rival_visits = (int)(rival * progress.visits);
    } while (!hr_go_clock_should_move((hr_go_allowance){10, 30}, progress));
    return progress.elapsed;
}

static void test_time_follows_doubt(void **state) {
    (void)state;
    assert_near(time_taken(0.4, 0.4, -1, 0), 30, 0.02);
    // Each ends when the rival could no longer catch up with all the visits that are left.
    assert_near(time_taken(0.4, 0.3, -1, 0), 30 / 1.1, 0.02);
    assert_near(time_taken(0.5, 0.2, -1, 0), 10 / 1.3, 0.02);
    assert_near(time_taken(0.5, 0.2, 1, 0), 30 / 1.3, 0.02);
    assert_near(time_taken(0.96, 0.01, -1, 0), 2.5 / 1.95, 0.02);
    assert_near(time_taken(0.5, 0.2, -1, 100000), 1, 0.02);
    require(hr_go_clock_should_move((hr_go_allowance){10, 30}, (hr_go_progress){.choices = 1}));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_it_never_loses_on_time),
        cmocka_unit_test(test_it_uses_its_time),
        cmocka_unit_test(test_settings_and_reports),
        cmocka_unit_test(test_time_follows_doubt),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
