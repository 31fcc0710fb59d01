// Data that the Python package converts: Parquet and Arrow, as a file, a folder or a pattern, and
// datasets on the hub. Safe from any thread.
#ifndef HR_TASK_COMMON_DATASET_H
#define HR_TASK_COMMON_DATASET_H

#include "base/rows.h"
#include "env/env.h"

// hr_rows_open for any value of `data`. A source is looked at once in a process, so all
// roles and evaluations get the same rows. `split` is for a hub dataset that names none.
bool hr_dataset_open(hr_rows **out, const char *data, hr_split split, size_t chunk_bytes,
                     hr_error *err);

#endif
