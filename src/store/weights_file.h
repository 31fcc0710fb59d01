// Published weights as files in the run folder, named by the version that first published them.
#ifndef HR_STORE_WEIGHTS_FILE_H
#define HR_STORE_WEIGHTS_FILE_H

#include "store/store.h"

#define HR_WEIGHTS_FILE_MAGIC "HRWEIGHT"
enum { HR_WEIGHTS_FILE_FORMAT = 1 };

bool hr_weights_file_write(const char *folder, hr_weights_version version, const void *weights,
                           size_t size, hr_error *err);
// Replaces the content of `weights`. A failure that sets *missing has not touched it.
bool hr_weights_file_read(const char *folder, hr_weights_version version, hr_buf *weights,
                          bool *missing, hr_error *err);
// Removes the files of `keep`'s epoch and earlier ones, finished or not, but for `keep` itself.
// Later epochs belong to a learner that has taken over. What cannot be removed is left.
void hr_weights_file_sweep(const char *folder, hr_weights_version keep);
// The same, but it keeps none.
void hr_weights_file_sweep_all(const char *folder, int64_t epoch);

#endif
