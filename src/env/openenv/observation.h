// What an OpenEnv server sends back. `data` is that member of its message.
#ifndef HR_ENV_OPENENV_OBSERVATION_H
#define HR_ENV_OPENENV_OBSERVATION_H

#include "env/openenv/settings.h"

// The value at a dotted path in the observation, or else in `data`, or NULL.
// A number picks an item of a list, from its end if negative.
const json_t *hr_openenv_find(const json_t *data, const char *path);
// Appends the observation's keys and its start to the error, and is false.
bool hr_openenv_show(const json_t *data, hr_error *err);

// These append text for the model. They are false if none of the settings' paths is there.
bool hr_openenv_text(const hr_openenv_settings *settings, const json_t *data, hr_buf *text,
                     hr_error *err);
bool hr_openenv_tool_text(const hr_openenv_settings *settings, const json_t *data, hr_buf *text,
                          hr_error *err);
// For a message of the type `error`.
void hr_openenv_error_text(const json_t *data, hr_buf *text);
// Whether an error says that the action has a member too many or too few.
bool hr_openenv_blames_shape(const json_t *data);

// The answer to list_tools, as schemas for a chat template. The caller owns *tools.
bool hr_openenv_tools(const json_t *data, json_t **tools, hr_error *err);

#endif
