// Writes positions as length-delimited TrainingExample records.
#ifndef HR_TASK_GO_EXCHANGE_EXPORT_H
#define HR_TASK_GO_EXCHANGE_EXPORT_H

#include "base/error.h"

#include <stdint.h>

typedef struct {
    int64_t positions, games;
    int64_t broken, damaged, other_size; // skipped, as in a corpus
    int64_t unfinished;                  // games, skipped since a record must have a result
} hr_go_export_counts;

// `source` is a run, or what a corpus reads. A `size` of 0 takes every size.
// With no `path` it only counts.
bool hr_go_export_positions(const char *source, int size, const char *path,
                            hr_go_export_counts *counts, hr_error *err);

#endif
