// The `adapter` that a run starts from: a PEFT folder, or the folder of another run.
#ifndef HR_TASK_COMMON_ORIGIN_H
#define HR_TASK_COMMON_ORIGIN_H

#include "task/common/trained.h"

// Lays out an adapter of its shape, and refuses LoRA keys that ask for another.
bool hr_origin_lay_out(hr_adapter **out, const hr_run_config *config, const hr_model *model,
                       hr_error *err);
// Whether the run in config->run began from an adapter, and has its copy.
bool hr_origin_is_kept(const hr_run_config *config);
// Fills that adapter, once allocated, as it was when the run began.
bool hr_origin_read(hr_adapter *adapter, const hr_run_config *config, hr_team *team, hr_error *err);
// The same for the run's learner, which keeps a copy, as the other run may train on.
bool hr_origin_start(hr_adapter *adapter, const hr_run_config *config, hr_team *team,
                     hr_error *err);

#endif
