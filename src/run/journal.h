// A file of JSON lines that each have a `step`, to which a run appends.
#ifndef HR_RUN_JOURNAL_H
#define HR_RUN_JOURNAL_H

#include "base/file.h"
#include "base/json.h"

// Start from {0}.
typedef struct {
    hr_path path;
    int fd;
    size_t size; // of the whole lines
    hr_buf line;
    double kept_s; // the `elapsed_s` of the last line that opening kept
} hr_journal;

// Drops the lines after `step`, which a resumed run writes again. Close it even after a failure.
bool hr_journal_open(hr_journal *journal, const char *path, int64_t step, hr_error *err);
bool hr_journal_append(hr_journal *journal, const json_t *line, hr_error *err);
bool hr_journal_sync(hr_journal *journal, hr_error *err);
void hr_journal_close(hr_journal *journal);

#endif
