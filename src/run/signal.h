// Whether a task still teaches anything.
#ifndef HR_RUN_SIGNAL_H
#define HR_RUN_SIGNAL_H

#include "run/task.h"

typedef enum { HR_SIGNAL_LEFT, HR_SIGNAL_MASTERED, HR_SIGNAL_TOO_HARD } hr_signal;

// None is left once learn.patience groups in a row had none, and then `reason` says so.
hr_signal hr_signal_judge(const hr_run_config *config, const hr_store_summary *summary,
                          char *reason, size_t room);

#endif
