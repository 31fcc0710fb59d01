#include "run/pruner.h"

#include "base/clock.h"
#include "base/log.h"
#include "run/checkpoint.h"
#include "run/place.h"

#include <stdio.h>

enum { MOST_LOG_BYTES = 8 << 20, LOG_SHARE = 8 };

// Beside the checkpoints that learn.keep_checkpoints asks for, and the best.
static const int64_t auto_limit = 10000000000;
// A server holds its episodes in memory.
static const int64_t auto_server_limit = 1000000000;
// Leaves the write lock to the roles between two bites.
static const double pause_s = 0.002;

typedef struct {
    hr_pruner *pruner;
    const char *run;
    hr_steps steps;
    size_t first_recent; // from here on, learn.keep_checkpoints wants them
    bool automatic;
    int64_t limit, store_bytes;
    int64_t other_bytes; // the checkpoints that count, and room for the next one and the log
} survey;

static int64_t excess(const survey *disk) {
    return disk->store_bytes + disk->other_bytes - disk->limit;
}

// What only the removal of episodes can mend is part of it.
static int64_t store_excess(const survey *disk) {
    int64_t on_server = disk->automatic && disk->pruner->config->store
                            ? disk->store_bytes - auto_server_limit
                            : INT64_MIN;
    return on_server > excess(disk) ? on_server : excess(disk);
}

static hr_hold hold_of(const survey *disk, size_t index) {
    return hr_evaluator_hold(disk->pruner->evaluator, disk->steps.items[index]);
}

static bool list_and_thin(survey *disk, hr_error *err) {
    size_t keep = (size_t)disk->pruner->config->keep_checkpoints;
    if (!hr_checkpoint_list(disk->run, &disk->steps, err))
        return false;
    disk->first_recent = keep && disk->steps.count > keep ? disk->steps.count - keep : 0;
    for (size_t i = disk->first_recent; i-- > 0;) {
        if (hold_of(disk, i) != HR_HOLD_NONE)
            continue;
        if (!hr_checkpoint_remove(disk->run, disk->steps.items[i], err))
            return false;
        hr_steps_remove(&disk->steps, disk->steps.items[i]);
        disk->first_recent--;
    }
    return true;
}

static bool measure(survey *disk, hr_error *err) {
    int64_t share = disk->limit / LOG_SHARE, bytes = 0;
    int64_t log_bytes = share < MOST_LOG_BYTES ? share : MOST_LOG_BYTES;
    size_t counted = disk->automatic ? disk->first_recent : disk->steps.count;
    for (size_t i = 0; disk->limit < INT64_MAX && i < counted; i++) {
        bytes = hr_checkpoint_bytes(disk->run, disk->steps.items[i]);
        if (!disk->automatic || hold_of(disk, i) != HR_HOLD_BEST)
            disk->other_bytes += bytes;
    }
    disk->other_bytes += log_bytes + (disk->automatic ? 0 : bytes);
    return hr_store_limit_log(disk->pruner->store, log_bytes, err) &&
           hr_store_size(disk->pruner->store, &disk->store_bytes, err);
}

// A resume needs the groups of the steps after this one. Nothing is known of a damaged checkpoint.
static int64_t last_step_outside(const survey *disk, int64_t checkpoint_step) {
    hr_run_position position;
    hr_error ignored;
    if (!disk->pruner->config->task->window)
        return checkpoint_step;
    bool known = hr_checkpoint_position(disk->run, checkpoint_step, &position, &ignored);
    return known && position.window.first_step > 0 ? position.window.first_step - 1 : 0;
}

static bool trim_episodes(survey *disk, int64_t checkpoint_step, int64_t played_before,
                          hr_error *err) {
    int64_t resume_step = store_excess(disk) > 0 ? last_step_outside(disk, checkpoint_step) : 0;
    // Finding that nothing is left before an old checkpoint would take a search of the whole store.
    if (resume_step < disk->pruner->trimming_step)
        return true;
    if (store_excess(disk) > 0)
        disk->pruner->trimming_step = resume_step;
    for (bool trimmed = true; trimmed && store_excess(disk) > 0;) {
        hr_trim_request request = {resume_step, played_before, store_excess(disk)};
        if (!hr_store_trim(disk->pruner->store, &request, &trimmed, err) ||
            !hr_store_size(disk->pruner->store, &disk->store_bytes, err))
            return false;
        if (trimmed && store_excess(disk) > 0)
            hr_sleep(pause_s);
    }
    return true;
}

static bool remove_checkpoint(survey *disk, size_t index, hr_error *err) {
    disk->other_bytes -= hr_checkpoint_bytes(disk->run, disk->steps.items[index]);
    return hr_checkpoint_remove(disk->run, disk->steps.items[index], err);
}

// Walks through the run's history: the episodes before a checkpoint go, and then that checkpoint.
// One that is held stays, but trimming passes it, or an early best would stop it for good.
static bool remove_oldest(survey *disk, hr_error *err) {
    int64_t step = 0;
    for (size_t i = 0; i < disk->steps.count && store_excess(disk) > 0; i++) {
        step = disk->steps.items[i];
        if (!trim_episodes(disk, step, step, err))
            return false;
        if (i + 1 == disk->steps.count || (disk->automatic && i >= disk->first_recent))
            break;
        if (excess(disk) > 0 && hold_of(disk, i) == HR_HOLD_NONE &&
            !remove_checkpoint(disk, i, err))
            return false;
    }
    return trim_episodes(disk, step, INT64_MAX, err);
}

static bool skip_evaluations(survey *disk, hr_error *err) {
    size_t end = disk->automatic ? disk->first_recent : disk->steps.count;
    for (size_t i = 0; i < end && i + 1 < disk->steps.count && excess(disk) > 0; i++)
        if (hr_evaluator_skip(disk->pruner->evaluator, disk->steps.items[i]) &&
            !remove_checkpoint(disk, i, err))
            return false;
    return true;
}

typedef struct {
    char text[32];
} size_text;

static size_text show_size(int64_t bytes) {
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB"};
    double size = (double)bytes;
    size_t unit = 0;
    for (; size >= 999.5 && unit + 1 < HR_COUNT(units); unit++)
        size /= 1000;
    size_text shown;
    snprintf(shown.text, sizeof shown.text, "%.3g%s", size, units[unit]);
    return shown;
}

static void warn(const survey *disk) {
    bool on_server = excess(disk) <= 0;
    hr_log("learn.max_disk is %s, but the run needs %s for %s; training goes on. Raise it, or "
           "lower learn.checkpoint_every%s%s",
           on_server         ? "auto, which allows 1GB on a server"
           : disk->automatic ? "auto, which allows 10GB"
                             : show_size(disk->limit).text,
           show_size(disk->store_bytes + (on_server ? 0 : disk->other_bytes)).text,
           disk->automatic ? "the episodes since its oldest checkpoint"
                           : "its last, best and next checkpoints and the episodes since the last",
           disk->automatic ? " or learn.keep_checkpoints" : "",
           disk->pruner->config->task->window ? " or learn.window, whose episodes stay too" : "");
    disk->pruner->warned = true;
}

static bool prune(void *context, hr_error *err) {
    hr_pruner *pruner = context;
    int64_t limit = pruner->config->max_disk;
    survey disk = {pruner, pruner->config->run, .automatic = limit == 0,
                   .limit = limit ? limit : auto_limit};
    bool ok = list_and_thin(&disk, err) && measure(&disk, err) && remove_oldest(&disk, err) &&
              skip_evaluations(&disk, err);
    // Until the first checkpoint, the need is not known.
    if (ok && store_excess(&disk) > 0 && disk.steps.count && !pruner->warned)
        warn(&disk);
    hr_steps_free(&disk.steps);
    return ok;
}

bool hr_pruner_start(hr_pruner *pruner, hr_evaluator *evaluator, int64_t epoch, hr_error *err) {
    *pruner = (hr_pruner){.config = evaluator->config, .evaluator = evaluator};
    if (!hr_run_open_store(&pruner->store, pruner->config, HR_STORE_READ_WRITE, err))
        return false;
    hr_store_join_epoch(pruner->store, epoch);
    return hr_chore_start(&pruner->chore, prune, pruner, err);
}

void hr_pruner_close(hr_pruner *pruner) {
    hr_chore_close(&pruner->chore);
    hr_store_close(pruner->store);
}
