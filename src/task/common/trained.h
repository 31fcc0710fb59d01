// What a run trains of a model, and how that is recognised and loaded again.
#ifndef HR_TASK_COMMON_TRAINED_H
#define HR_TASK_COMMON_TRAINED_H

#include "lm/adapter.h"
#include "run/task.h"
#include "task/common/settings.h"

// The model for a role of a run. Under LoRA it never changes, so roles that ask for one type share
// one copy; otherwise it is the caller's own, and writable. Close it even after a failure.
bool hr_lm_open(hr_model **out, const hr_run_config *config, hr_type type, bool lora,
                hr_error *err);
// Lays out the adapter that the config asks for, or gives NULL if all weights train. Close it even
// after a failure.
bool hr_lm_adapter(hr_adapter **out, const hr_run_config *config, const hr_model *model,
                   hr_error *err);
// Allocates that adapter and gives it its starting values.
bool hr_lm_start_adapter(hr_adapter *adapter, const hr_run_config *config, hr_team *team,
                         hr_error *err);

// Of a run that trains this adapter, or with NULL this model.
json_t *hr_lm_identity(const hr_model *model, const hr_adapter *adapter);
bool hr_trained_has_adapter(const hr_trained *trained);
// Lays out the run's adapter, or gives NULL. Refuses another model than the run's.
bool hr_lm_recorded_adapter(hr_adapter **out, const hr_model *model, const hr_trained *trained,
                            hr_error *err);
// Loads an opened model as a checkpoint left it. *adapter is NULL if all weights were trained.
bool hr_lm_load_trained(hr_model *model, hr_adapter **adapter, const hr_trained *trained,
                        hr_team *team, hr_error *err);

// Task functions, from the files named after them.
bool hr_lm_export(const hr_run_config *config, const hr_trained *trained,
                  const hr_export_options *options, hr_team *team, hr_error *err);
bool hr_lm_describe(const hr_stored_group *group, json_t *episodes, hr_error *err);

#endif
