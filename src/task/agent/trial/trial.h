// `headrace env check`: a few episodes with the untrained model, and what they show to be amiss.
#ifndef HR_TASK_AGENT_TRIAL_TRIAL_H
#define HR_TASK_AGENT_TRIAL_TRIAL_H

#include "base/pool.h"
#include "run/config.h"

// Plays about this many training episodes of each environment. The caller owns *report, which
// docs/tasks/check.md describes. Mistakes are in the report; this fails only if nothing can be
// played.
bool hr_trial_run(const hr_run_config *config, int episodes, hr_team *team, json_t **report,
                  hr_error *err);

#endif
