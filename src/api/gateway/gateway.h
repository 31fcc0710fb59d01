// `env.agent`: an agent that calls an OpenAI-style API, as a kind of environment. Its first chat
// request answers the reset, each later one a step, and the reward that it posts ends the episode.
#ifndef HR_API_GATEWAY_GATEWAY_H
#define HR_API_GATEWAY_GATEWAY_H

#include "env/kind.h"

extern const hr_env_kind hr_gateway_kind;

#endif
