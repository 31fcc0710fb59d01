// The formats of a run folder's files.
#ifndef HR_RUN_FORMATS_H
#define HR_RUN_FORMATS_H

#include "base/format.h"

enum { HR_CHECKPOINT_FORMAT = 1, HR_GATE_FORMAT = 1, HR_MIX_FORMAT = 1, HR_DATA_NOTE_FORMAT = 1 };

#define HR_GATE_MAGIC "HRWINNER"

// Refuses a folder with a file of a later format, which a learner would overwrite or prune. It only
// reads, and leaves what is damaged to each file's own reader.
bool hr_run_check_formats(const char *run, hr_error *err);

#endif
