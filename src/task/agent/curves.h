// The curves of episodes: "reward/PART" for each named part of the reward. In a mix they are
// "reward/ENV", "success_rate/ENV", "episodes/ENV", "failed/ENV" and "reward/ENV/PART".
#ifndef HR_TASK_AGENT_CURVES_H
#define HR_TASK_AGENT_CURVES_H

#include "base/json.h"
#include "store/episode.h"
#include "store/named.h"

// Start from {0}. The caller may empty `sums` between calls.
typedef struct {
    hr_named_sums sums;
    json_t *parts;   // the names that have a curve, which are limited in number
    json_t *judging; // the environments that have reported success or its absence
    bool warned;
} hr_episode_curves;

// `env` is NULL outside a mix.
bool hr_episode_curves_add(hr_episode_curves *curves, const char *env, const hr_episode *episodes,
                           size_t count, hr_error *err);
void hr_episode_curves_free(hr_episode_curves *curves);

#endif
