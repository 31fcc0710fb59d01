// The numbers of a growing file of JSON lines, as curves of a bounded length. Each point stands for
// as many lines as the others, and keeps their mean and their extremes.
#ifndef HR_UI_SERIES_H
#define HR_UI_SERIES_H

#include "base/file.h"
#include "base/json.h"

#include <sys/types.h>

enum { HR_SERIES_POINTS = 512 };

typedef struct hr_curve hr_curve;

// Start from {0}, and set the first two.
typedef struct {
    hr_path path; // may be empty, or name no file
    int format;   // the newest that a line may name

    int fd;
    bool opened, behind;
    off_t offset;    // of the first line that is not read yet
    int64_t edition; // grows with every change
    int64_t lines, lines_a_point;
    hr_curve *curves;
    size_t count, capacity;
} hr_series;

// Reads on for a fraction of a second at most, and sets `behind` if that was not enough. It starts
// again if the file was replaced, as by a resume.
bool hr_series_catch_up(hr_series *series, hr_error *err);
// As JSON, and without the curves if they are those of the edition `known`.
void hr_series_append(hr_buf *out, const hr_series *series, int64_t known);
// Over the last points, or all if there are fewer. NaN if they have no such figure.
double hr_series_mean(const hr_series *series, const char *name, int points);
// The file's last whole line, however much was read, or NULL. The caller owns it.
json_t *hr_series_last_line(const hr_series *series);
void hr_series_close(hr_series *series);

#endif
