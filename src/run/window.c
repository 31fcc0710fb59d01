#include "run/window.h"

#include "base/log.h"
#include "base/random.h"

#include <inttypes.h>
#include <math.h>

enum { STEPS_AHEAD = 4, MOST_LOGGED_DAMAGES = 10 };

static const uint64_t sampler_key = 0x77696e646f77;

static void lay_out(hr_window *window) {
    size_t capacity = (size_t)window->config->window.most;
    window->samples = hr_arena_take(&window->arena, capacity, window->sample_size);
    window->steps = hr_arena_take(&window->arena, capacity, sizeof *window->steps);
    window->draws = hr_arena_take(&window->arena, (size_t)window->config->batch, sizeof(hr_draw));
}

size_t hr_window_open(hr_window *window, const hr_run_config *config, void *task) {
    *window = (hr_window){
        .config = config, .task = task, .sample_size = config->task->window->sample_size(task)};
    lay_out(window);
    return window->arena.used;
}

void hr_window_close(hr_window *window) {
    hr_arena_free(&window->arena);
    hr_buf_free(&window->group.record);
    hr_buf_free(&window->unpacked);
}

// It grows more slowly than samples enter, so one that has left is never wanted again.
int64_t hr_window_size(const hr_window *window) {
    const hr_window_settings *settings = &window->config->window;
    double later = fmax(0, (double)(window->mark.admitted - settings->fill));
    double size = (double)settings->fill + settings->growth * later;
    return (int64_t)fmin(size, fmin((double)settings->most, (double)window->held));
}

// `age` is 0 for the newest.
static size_t slot_of(const hr_window *window, int64_t age) {
    return (size_t)((window->held - 1 - age) % window->config->window.most);
}

static void hold_unpacked(hr_window *window, int64_t step) {
    for (size_t at = 0; at < window->unpacked.size; at += window->sample_size) {
        window->held++;
        size_t slot = slot_of(window, 0);
        memcpy(window->samples + slot * window->sample_size, window->unpacked.data + at,
               window->sample_size);
        window->steps[slot] = step;
    }
}

static bool enter_group(hr_window *window, hr_store *store, int64_t step, hr_error *err) {
    const hr_stored_group *group = &window->group;
    hr_buf_truncate(&window->unpacked, 0);
    if (group->damaged) {
        hr_error_set(err, HR_BAD_INPUT, "its checksum is wrong");
    } else if (window->config->task->window->unpack(window->task, &group->record, &window->unpacked,
                                                    err)) {
        hold_unpacked(window, step);
        return true;
    }
    if (!hr_is_damage(err))
        return hr_fail_in(err, "group %" PRId64 " of %s", group->header.id, hr_store_title(store));
    if (++window->damaged <= MOST_LOGGED_DAMAGES)
        hr_log("group %" PRId64 " is damaged, and is skipped: %s%s", group->header.id, err->message,
               window->damaged == MOST_LOGGED_DAMAGES ? "; `status` counts any others as failed"
                                                      : "");
    return hr_store_fail_group(store, group->header.id, err);
}

static bool enter_step(hr_window *window, hr_store *store, int64_t step, hr_error *err) {
    bool found = true;
    for (int64_t from = 0; found; from = window->group.header.id + 1)
        if (!hr_store_scan_step(store, step, from, &window->group, &found, err) ||
            (found && !enter_group(window, store, step, err)))
            return false;
    return true;
}

bool hr_window_load(hr_window *window, hr_store *store, hr_run_position position, hr_error *err) {
    if (!hr_arena_allocate(&window->arena, err))
        return false;
    lay_out(window);
    window->mark = position.window;
    for (int64_t step = window->mark.first_step; step > 0 && step <= position.step; step++)
        if (!enter_step(window, store, step, err))
            return false;
    return true;
}

static double draws_a_step(const hr_run_config *config) {
    return (double)(config->batch * config->updates);
}

static int64_t samples_needed(const hr_window *window, int64_t step) {
    const hr_run_config *config = window->config;
    double owed = ceil((draws_a_step(config) - window->mark.credit) / config->window.reuse);
    return (int64_t)fmax(owed, step == 1 ? (double)config->window.fill : window->held == 0);
}

// A step takes only once, so that its groups enter in the same order on a resume. What a damaged
// one should have brought is owed by the next step.
bool hr_window_admit(hr_window *window, hr_store *store, int64_t step, bool *ready, hr_error *err) {
    int64_t needed = samples_needed(window, step), held = window->held;
    *ready = needed == 0;
    if (needed > 0 && (!hr_store_take_samples(store, needed, ready, err) ||
                       (*ready && !enter_step(window, store, step, err))))
        return false;
    *ready = needed == 0 || window->held > held;
    window->mark.admitted += window->held - held;
    window->mark.credit += window->config->window.reuse * (double)(window->held - held);
    if (*ready)
        window->mark.first_step = window->steps[slot_of(window, hr_window_size(window) - 1)];
    return true;
}

const hr_draw *hr_window_draw(hr_window *window) {
    const hr_run_config *config = window->config;
    hr_random random = {hr_random_key(hr_random_key((uint64_t)config->seed, sampler_key),
                                      (uint64_t)window->mark.drawn)};
    int64_t size = hr_window_size(window);
    for (int64_t i = 0; i < config->batch; i++) {
        size_t slot = slot_of(window, hr_random_between(&random, 0, size - 1));
        window->draws[i] =
            (hr_draw){window->samples + slot * window->sample_size, hr_random_next(&random)};
    }
    window->mark.drawn += config->batch;
    // The debt is bounded, as actors pause at a backlog that must be able to pay it.
    window->mark.credit = fmax(window->mark.credit - (double)config->batch, -draws_a_step(config));
    return window->draws;
}

bool hr_window_is_behind(const hr_run_config *config, hr_store_backlog backlog) {
    double ahead = STEPS_AHEAD * ceil(draws_a_step(config) / config->window.reuse);
    return (double)backlog.samples >= ahead &&
           (backlog.step > 0 || backlog.samples >= config->window.fill);
}
