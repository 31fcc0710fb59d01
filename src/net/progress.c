#include "net/progress.h"

#include "base/clock.h"
#include "base/log.h"

#include <math.h>
#include <stdio.h>

enum { SMALLEST_SHOWN = 1000000, BAR_WIDTH = 24 };

void hr_progress_begin(hr_progress *progress, const char *label, int64_t done, int64_t total) {
    *progress = (hr_progress){.label = label,
                              .first = done,
                              .total = total,
                              .started = hr_now(),
                              .visible = total >= SMALLEST_SHOWN,
                              .live = hr_log_is_live()};
    progress->shown = progress->live ? -INFINITY : progress->started;
    if (progress->visible && done > 0)
        hr_log("downloading %s (%.1f MB, resuming at %.1f MB)", label, total / 1e6, done / 1e6);
    else if (progress->visible)
        hr_log("downloading %s (%.1f MB)", label, total / 1e6);
}

void hr_progress_show(hr_progress *progress, int64_t done) {
    double now = hr_now();
    if (!progress->visible || now - progress->shown < (progress->live ? 0.1 : 10))
        return;
    progress->shown = now;
    if (done <= progress->first) // the server started again
        progress->first = 0;
    double share = (double)done / (double)progress->total;
    double rate = (double)(done - progress->first) / fmax(now - progress->started, 1e-3);
    long left = lround(fmin((double)(progress->total - done) / fmax(rate, 1), 1e6));
    char figures[128];
    snprintf(figures, sizeof figures, "%d%% of %.1f MB, %.1f MB/s, %ld:%02ld left",
             (int)(100 * share), progress->total / 1e6, rate / 1e6, left / 60, left % 60);
    if (!progress->live) {
        hr_log("%s: %s", progress->label, figures);
        return;
    }
    char bar[BAR_WIDTH + 1] = "", line[sizeof bar + sizeof figures + 4];
    for (int i = 0; i < BAR_WIDTH; i++)
        bar[i] = i < (int)(share * BAR_WIDTH) ? '#' : '.';
    snprintf(line, sizeof line, "[%s] %s", bar, figures);
    hr_log_status(line);
}

void hr_progress_end(const hr_progress *progress) {
    if (progress->visible)
        hr_log_status("");
}
