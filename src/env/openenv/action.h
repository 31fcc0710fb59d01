// What is sent to an OpenEnv server. Functions that give JSON give NULL only without memory.
#ifndef HR_ENV_OPENENV_ACTION_H
#define HR_ENV_OPENENV_ACTION_H

#include "env/env.h"
#include "env/openenv/settings.h"

bool hr_openenv_needs_schema(const hr_openenv_settings *settings);
// Settles the format and the path, which may then point into the schema. That may be NULL.
bool hr_openenv_apply_schema(hr_openenv_settings *settings, const json_t *schema, hr_error *err);

json_t *hr_openenv_reset_request(const hr_openenv_settings *settings, const hr_env_start *start);
json_t *hr_openenv_list_request(void);
json_t *hr_openenv_call_request(const json_t *call);
// False, with a text for the model, if its turn makes no action.
bool hr_openenv_step_request(const hr_openenv_settings *settings, const json_t *message,
                             json_t **request, hr_error *err);

#endif
