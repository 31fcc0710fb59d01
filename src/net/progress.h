// The progress of a download: a bar on a terminal, and otherwise a plain line now and then.
#ifndef HR_NET_PROGRESS_H
#define HR_NET_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    const char *label; // borrowed
    int64_t first, total;
    double started, shown;
    bool visible, live;
} hr_progress;

// Small files, and those of unknown size, show nothing.
void hr_progress_begin(hr_progress *progress, const char *label, int64_t done, int64_t total);
void hr_progress_show(hr_progress *progress, int64_t done);
void hr_progress_end(const hr_progress *progress);

#endif
