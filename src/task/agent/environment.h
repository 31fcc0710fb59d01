// The config's `env` section, and the environment that it describes.
#ifndef HR_TASK_AGENT_ENVIRONMENT_H
#define HR_TASK_AGENT_ENVIRONMENT_H

#include "env/env.h"
#include "run/settings.h"

typedef struct {
    const char *name, *openenv, *folder;
    hr_text_list command;
    const json_t *options, *python, *mcp, *agent;
    int64_t max_turns, max_output;
    double timeout;
    // These are no keys of the config. See hr_env_config.
    const json_t *columns;
    int64_t steps;
    bool wrapped;
} hr_environment_settings;

// The offsets are within hr_agent_settings.
extern const hr_setting_rows hr_environment_setting_rows;

// Replaces `auto` by what suits the kind of environment.
void hr_environment_settle(hr_environment_settings *settings);
// `has_data` tells whether its episodes get rows, which alone ask for the built-in checker.
bool hr_environment_open(hr_env **out, const hr_environment_settings *settings, bool has_data,
                         hr_error *err);

#endif
