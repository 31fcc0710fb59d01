// Adding `eval` to a config after the run does not take back the rows that it trained on.
#ifndef HR_TASK_COMMON_HELD_OUT_H
#define HR_TASK_COMMON_HELD_OUT_H

#include "task/common/settings.h"

// Says so if the run in config->run trained on the rows that this config holds out.
void hr_warn_of_trained_rows(const hr_run_config *config);
// The same as `train` starts, before it saves its config.
void hr_warn_of_trained_rows_on_resume(const hr_run_config *config);
// Whether such a start has a past to warn of.
bool hr_run_is_resumed(const hr_run_config *config);

#endif
