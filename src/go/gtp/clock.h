// A player's clock, and how long to think. Nothing here reads the time. All times are seconds.
#ifndef HR_GO_GTP_CLOCK_H
#define HR_GO_GTP_CLOCK_H

#include <stdbool.h>

typedef enum {
    HR_TIME_UNSET, // as unlimited, until a report of the time left shows otherwise
    HR_TIME_UNLIMITED,
    HR_TIME_ABSOLUTE,
    HR_TIME_CANADIAN, // after the main time, `count` stones in each period
    HR_TIME_JAPANESE, // after it, `count` periods, which only overrunning uses up
} hr_time_system;

typedef struct {
    hr_time_system system;
    double main, period;
    int count;
} hr_time_control;

typedef struct {
    hr_time_control control;
    double main, period; // what is left
    int count;
    bool in_step; // the controller's Canadian periods are known to start where these do
} hr_go_clock;

// Overtime without a period or a count is none, and so is a limit of no time at all.
hr_go_clock hr_go_clock_start(hr_time_control control);
// After GTP's time_left, where a count of 0 means the main time.
hr_go_clock hr_go_clock_told(hr_go_clock clock, double seconds, int count);
hr_go_clock hr_go_clock_after_move(hr_go_clock clock, double seconds);

static inline bool hr_go_clock_runs(const hr_go_clock *clock) {
    return clock->control.system >= HR_TIME_ABSOLUTE;
}

typedef struct {
    int size, empty_points, move_count;
} hr_go_stage;

typedef struct {
    double usual, most;
} hr_go_allowance;

// For a clock that runs. `lag` is what the controller may add to each move.
hr_go_allowance hr_go_clock_allow(const hr_go_clock *clock, double lag, hr_go_stage stage);

typedef struct {
    double elapsed;
    int visits, new_visits; // the second in the elapsed time
    int choices;
    int best_visits, rival_visits; // of the two most visited moves
    float best_value, rival_value;
} hr_go_progress;

bool hr_go_clock_should_move(hr_go_allowance allowance, hr_go_progress progress);

#endif
