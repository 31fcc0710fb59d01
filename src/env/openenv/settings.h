// The env.options of an OpenEnv server.
#ifndef HR_ENV_OPENENV_SETTINGS_H
#define HR_ENV_OPENENV_SETTINGS_H

#include "env/prompt.h"

typedef enum { HR_ACTION_AUTO, HR_ACTION_TEXT, HR_ACTION_JSON, HR_ACTION_TOOLS } hr_action_format;

// Points into the options. Any pointer may be NULL.
typedef struct {
    const char *action, *success; // paths
    hr_action_format format;
    const json_t *action_extra, *reset; // objects
    const json_t *observation;          // a path, or an array of them
    hr_prompt_options prompt;
    double rejected_reward;
    int64_t connections;
    const char *token;
} hr_openenv_settings;

bool hr_openenv_settings_read(hr_openenv_settings *settings, const json_t *options, hr_error *err);

#endif
