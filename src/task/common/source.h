// Which row of the data, and which seed, each group gets.
#ifndef HR_TASK_COMMON_SOURCE_H
#define HR_TASK_COMMON_SOURCE_H

#include "base/file.h"
#include "base/rows.h"
#include "base/rows/cell.h"
#include "base/rows/order.h"
#include "env/env.h"
#include "task/common/settings.h"

// What becomes of the rows of `data`, unless there is eval.data.
typedef enum { HR_ROWS_ALL_TRAIN, HR_ROWS_DIVIDED, HR_ROWS_ALL_HELD_OUT } hr_row_use;

// One of several sets of rows in a run.
typedef struct {
    const char *name;               // or NULL, if it is the only one
    const hr_lm_settings *settings; // of which it takes the keys of data
    hr_row_use use;
} hr_task_data;

typedef struct {
    const char *name;
    hr_split split;
    uint64_t seed;
    hr_rows *rows; // NULL if the environment makes up its own tasks
    size_t count;
    const char *path;
    bool divided;    // into rows that train and held-out ones
    json_t *columns; // the part of the `columns` key that applies to this file
    hr_row_order order;
    hr_row_batch ahead; // the rows from index `first` on
    int64_t first;
    size_t line;
} hr_task_source;

hr_row_use hr_task_row_use(const hr_run_config *config);

// Close it even after a failure. Unless `chunk_bytes` is 0, a plain-text file comes as {"text"}
// rows of whole lines, with their newlines and about that size each. A longer line is cut between
// characters.
bool hr_task_source_open(hr_task_source *source, const hr_run_config *config, hr_split split,
                         size_t chunk_bytes, hr_error *err);
bool hr_task_source_open_data(hr_task_source *source, const hr_run_config *config,
                              const hr_task_data *data, hr_split split, size_t chunk_bytes,
                              hr_error *err);
void hr_task_source_close(hr_task_source *source);
// Notes in the run's folder which rows train, and says so if its last start had others.
bool hr_task_source_enroll(const hr_task_source *source, const char *run, hr_error *err);

// Depends on the index alone, so a resumed run neither skips nor repeats a task. Rows are
// shuffled on each pass. Held-out tasks are the same whatever the run's seed.
// Rows are read ahead, so rising indexes are the cheapest. The caller owns *row, which may be NULL.
bool hr_task_source_get(hr_task_source *source, int64_t index, uint64_t *seed, json_t **row,
                        hr_error *err);
// "FILE:LINE" of the row that was got last, for messages.
hr_path hr_task_source_place(const hr_task_source *source);

#endif
