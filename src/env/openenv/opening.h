// An OpenEnv episode's first messages.
#ifndef HR_ENV_OPENENV_OPENING_H
#define HR_ENV_OPENENV_OPENING_H

#include "env/openenv/settings.h"

// `row` may be NULL, and `observation` is a string. The caller owns *messages.
bool hr_openenv_opening(const hr_openenv_settings *settings, const hr_prompt *prompt,
                        const json_t *row, json_t *observation, json_t **messages, hr_error *err);

#endif
