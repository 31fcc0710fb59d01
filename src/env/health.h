// Tells an environment that always fails from one that fails sometimes.
//
// A count of failures cannot: one crash fails hundreds of episodes, and episodes that fail end
// sooner than those that work. So a failure opens a round, made of every episode then in flight.
// The round is lost when all of those have ended and no episode at all was played to its end.
#ifndef HR_ENV_HEALTH_H
#define HR_ENV_HEALTH_H

#include "env/episodes.h"

// Start from {0}.
typedef struct {
    bool proven;              // some episode was played to its end
    size_t failures;          // since the last such episode
    int lost_rounds, strikes; // likewise
    size_t round_left;        // 0 when no round is open
    bool round_had_timeout;
} hr_env_health;

typedef enum { HR_ENV_CARRY_ON, HR_ENV_RESTART, HR_ENV_GIVE_UP } hr_env_verdict;

// Call it for each episode just before it is removed, whether done, failed or abandoned.
hr_env_verdict hr_env_health_record(hr_env_health *health, hr_env_episodes *episodes,
                                    const hr_env_episode *ended);

#endif
