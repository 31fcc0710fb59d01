#include "run/progress.h"

#include "base/clock.h"
#include "base/log.h"
#include "run/task.h"

#include <inttypes.h>
#include <math.h>

enum { SMOOTHED_STEPS = 4, SMOOTHED_WINDOW_STEPS = 32, STEPS_A_KEPT_LINE = 10 };

static const double least_kept_interval_s = 2, window_kept_interval_s = 10;

void hr_progress_open(hr_progress *progress, const hr_run_config *config,
                      hr_run_position position) {
    *progress = (hr_progress){.config = config, .position = position, .position_at = hr_now()};
    progress->reward = progress->success_rate = progress->busy_s = NAN;
    progress->loss = progress->tokens = progress->step_s = NAN;
    pthread_mutex_init(&progress->lock, NULL);
}

void hr_progress_close(hr_progress *progress) {
    hr_log_status("");
    pthread_mutex_destroy(&progress->lock);
}

static double seconds_left(const hr_progress *progress) {
    const hr_run_config *config = progress->config;
    double by_steps =
        config->steps ? (double)(config->steps - progress->position.step) * progress->step_s : NAN;
    double by_time =
        config->minutes > 0 ? 60 * config->minutes - progress->position.elapsed_s : NAN;
    return fmin(by_steps, by_time) - (hr_now() - progress->position_at);
}

// A narrow terminal drops the fields at the end.
static void describe(const hr_progress *progress, hr_buf *line) {
    const hr_window_calls *window = progress->config->task->window;
    hr_buf_printf(line, "step %" PRId64, progress->position.step);
    if (progress->config->steps)
        hr_buf_printf(line, "/%" PRId64, progress->config->steps);
    if (!isnan(progress->reward))
        hr_buf_printf(line, "  reward %.2f", progress->reward);
    if (!isnan(progress->loss))
        hr_buf_printf(line, "  loss %.3f", progress->loss);
    if (!isnan(progress->step_s))
        hr_buf_printf(line, "  utilisation %.0f%%  %.0f %s/s",
                      100 * progress->busy_s / progress->step_s,
                      progress->tokens / progress->step_s, window ? window->sample_name : "tokens");
    if (!isnan(seconds_left(progress))) {
        int64_t left = (int64_t)fmax(0, seconds_left(progress));
        if (left >= 3600)
            hr_buf_printf(line, "  %" PRId64 "h%02" PRId64 "m left", left / 3600, left / 60 % 60);
        else
            hr_buf_printf(line, "  %" PRId64 "m%02" PRId64 "s left", left / 60, left % 60);
    }
    if (!isnan(progress->success_rate))
        hr_buf_printf(line, "  success %.0f%%", 100 * progress->success_rate);
}

static void smooth(double *average, const json_t *value, int steps) {
    if (json_is_number(value))
        *average = isnan(*average) ? json_number_value(value)
                                   : *average + (json_number_value(value) - *average) / steps;
}

void hr_progress_step(hr_progress *progress, hr_run_position position, const json_t *metrics) {
    pthread_mutex_lock(&progress->lock);
    progress->position = position;
    progress->position_at = hr_now();
    bool window = progress->config->task->window;
    int steps = window ? SMOOTHED_WINDOW_STEPS : SMOOTHED_STEPS;
    // Until there are so many, a plain mean keeps the first step from counting for more.
    steps = window && ++progress->steps_seen < steps ? (int)progress->steps_seen : steps;
    smooth(&progress->reward, json_object_get(metrics, "reward"), steps);
    smooth(&progress->success_rate, json_object_get(metrics, "success_rate"), steps);
    smooth(&progress->busy_s, json_object_get(metrics, "busy_s"), steps);
    // A policy's loss hovers around 0, and says nothing.
    bool rewarded = !window && hr_task_has_rewards(progress->config->task);
    smooth(&progress->loss, rewarded ? NULL : json_object_get(metrics, "loss"), steps);
    smooth(&progress->tokens,
           json_object_get(metrics, window     ? "samples"
                                    : rewarded ? "sampled_tokens"
                                               : "tokens"),
           steps);
    smooth(&progress->step_s, json_object_get(metrics, "step_s"), steps);
    hr_buf line = {0};
    describe(progress, &line);
    bool kept = window ? progress->position_at > progress->kept_at + window_kept_interval_s
                       : position.step % STEPS_A_KEPT_LINE == 0 &&
                             progress->position_at > progress->kept_at + least_kept_interval_s;
    progress->kept_at = kept ? progress->position_at : progress->kept_at;
    pthread_mutex_unlock(&progress->lock);
    if (kept || !(window || hr_log_is_live()))
        hr_log("%s", hr_buf_text(&line));
    hr_buf_free(&line);
}

void hr_progress_redraw(hr_progress *progress, int64_t episodes) {
    hr_buf line = {0};
    pthread_mutex_lock(&progress->lock);
    describe(progress, &line);
    pthread_mutex_unlock(&progress->lock);
    const hr_task *task = progress->config->task;
    if (hr_task_has_rewards(task))
        hr_buf_printf(&line, "  %" PRId64 " %s", episodes,
                      task->window ? task->window->group_name : "episodes");
    hr_log_status(hr_buf_text(&line));
    hr_buf_free(&line);
}
