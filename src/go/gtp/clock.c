#include "go/gtp/clock.h"

#include <math.h>

static const double overhead = 0.01;  // of a move that is answered at once
static const double kept_back = 0.05; // of the main time or a period, against a stall
static const double stretch = 3;      // of the usual time, for an unclear position
static const double least_stretch = 1.5;

hr_go_clock hr_go_clock_start(hr_time_control control) {
    if (control.system > HR_TIME_ABSOLUTE && (control.period <= 0 || control.count <= 0))
        control.system = HR_TIME_ABSOLUTE;
    if (control.system == HR_TIME_ABSOLUTE && control.main <= 0)
        control.system = HR_TIME_UNLIMITED;
    return (hr_go_clock){control, control.main, control.period, control.count, control.main <= 0};
}

hr_go_clock hr_go_clock_told(hr_go_clock clock, double seconds, int count) {
    hr_time_control *control = &clock.control;
    if (control->system == HR_TIME_UNLIMITED ||
        (control->system == HR_TIME_UNSET && seconds <= 0 && !count))
        return clock;
    if (control->system <= HR_TIME_ABSOLUTE && count)
        *control = (hr_time_control){HR_TIME_CANADIAN, control->main, seconds, count};
    else if (control->system == HR_TIME_UNSET)
        *control = (hr_time_control){.system = HR_TIME_ABSOLUTE, .main = seconds};

    if (count)
        return (hr_go_clock){*control, 0, seconds, count, true};
    if (control->main > 0)
        return (hr_go_clock){*control, seconds, control->period, control->count, false};
    // There never was a main time, so this can only be the period's.
    if (seconds > 0)
        clock.period = fmin(seconds, clock.period);
    return clock;
}

hr_go_clock hr_go_clock_after_move(hr_go_clock clock, double seconds) {
    double over = seconds - clock.main;
    clock.main = fmax(0, -over);
    if (over <= 0)
        return clock;
    if (clock.control.system == HR_TIME_JAPANESE) {
        clock.period = clock.control.period;
    } else if (clock.control.system == HR_TIME_CANADIAN) {
        clock.period = fmax(0, clock.period - over);
        if (--clock.count == 0) {
            clock.period = clock.control.period;
            clock.count = clock.control.count;
        }
    }
    return clock;
}

// The player's own. Captures free points again, so it stays well above 0.
static double moves_to_plan(hr_go_stage stage) {
    return 0.35 * stage.empty_points + stage.size;
}

static hr_go_allowance in_sudden_death(const hr_go_clock *clock, double lag, hr_go_stage stage) {
    // Capturing every dead stone can take as many moves as the game did.
    double moves = (stage.empty_points + stage.size * stage.size) / 2.0;
    double reserve = fmin((lag + overhead) * moves, clock->control.main / 2);
    double spare = fmax(0, clock->main - fmax(reserve, lag) - kept_back * clock->control.main);
    double usual = spare / moves_to_plan(stage);
    return (hr_go_allowance){usual, fmin(stretch * usual, spare / 2)};
}

static double share_of_period(double period, int stones, double lag) {
    return fmax(0, (1 - kept_back) * period / stones - lag - overhead);
}

// A Japanese clock's spare periods are left for the lag that was not foreseen.
static hr_go_allowance with_overtime(const hr_go_clock *clock, double lag, hr_go_stage stage) {
    bool canadian = clock->control.system == HR_TIME_CANADIAN;
    int stones = canadian ? clock->count : 1;
    double share = share_of_period(clock->period, stones, lag), most = share;
    if (canadian && clock->in_step) // the other stones keep at least half their share
        most = share * fmin(stretch, (stones + 1) / 2.0);
    else if (canadian) // an even pace is safe wherever the periods start
        most = share =
            fmin(share, share_of_period(clock->control.period, clock->control.count, lag));
    double spare = fmax(0, clock->main - lag - overhead), extra = spare / moves_to_plan(stage);
    return (hr_go_allowance){fmin(share, most / least_stretch) + extra,
                             most + fmin(stretch * extra, spare)};
}

hr_go_allowance hr_go_clock_allow(const hr_go_clock *clock, double lag, hr_go_stage stage) {
    hr_go_allowance allowance = clock->control.system == HR_TIME_ABSOLUTE
                                    ? in_sudden_death(clock, lag, stage)
                                    : with_overtime(clock, lag, stage);
    double opening = fmin(1, 0.4 + 0.6 * stage.move_count / stage.size);
    return (hr_go_allowance){opening * fmin(allowance.usual, allowance.most),
                             opening * allowance.most};
}

static double time_deserved(hr_go_allowance allowance, hr_go_progress progress) {
    double best = progress.best_visits, rival = progress.rival_visits;
    if (rival > 0.6 * best || (rival > 0.2 * best && progress.rival_value > progress.best_value))
        return allowance.most;
    return best > 0.9 * progress.visits ? allowance.usual / 4 : allowance.usual;
}

bool hr_go_clock_should_move(hr_go_allowance allowance, hr_go_progress progress) {
    if (progress.choices <= 1 || progress.elapsed >= allowance.most)
        return true;
    if (progress.elapsed < allowance.usual / 10) // too soon to know the speed, or to trust shares
        return false;
    double left = time_deserved(allowance, progress) - progress.elapsed;
    double gap = progress.best_visits - progress.rival_visits;
    return left * progress.new_visits <= gap * progress.elapsed;
}
