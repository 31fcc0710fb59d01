// From the rewards of a group to what each episode is taught. Failed episodes are left out.
#ifndef HR_TASK_AGENT_ADVANTAGE_H
#define HR_TASK_AGENT_ADVANTAGE_H

#include "store/episode.h"
#include "task/agent/method.h"

// The environment's reward, less the penalty for coming near a limit on length. Records keep the
// environment's own.
double hr_shaped_reward(const hr_method *method, const hr_episode *episode);
bool hr_group_has_signal(const hr_method *method, const hr_episode_group *group);

// An episode's advantage is (shaped reward - mean) * scale.
typedef struct {
    double mean, scale;
} hr_baseline;

hr_baseline hr_group_baseline(const hr_method *method, const hr_episode_group *group);

#endif
