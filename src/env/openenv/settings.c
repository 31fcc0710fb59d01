#include "env/openenv/settings.h"

#include <stdlib.h>
#include <string.h>

#define FIELD(name) .offset = offsetof(hr_openenv_settings, name)

static const char *const formats[] = {"auto", "text", "json", "tools", NULL};

static const hr_option table[] = {
    {"action", HR_OPTION_TEXT, FIELD(action)},
    {"action_format", HR_OPTION_CHOICE, FIELD(format), .choices = formats},
    {"action_extra", HR_OPTION_VALUE, FIELD(action_extra)},
    {"observation", HR_OPTION_VALUE, FIELD(observation)},
    {"success", HR_OPTION_TEXT, FIELD(success)},
    {"reset", HR_OPTION_VALUE, FIELD(reset)},
    HR_PROMPT_OPTIONS(hr_openenv_settings),
    {"rejected_reward", HR_OPTION_NUMBER, FIELD(rejected_reward), .min = -1e9, .max = 1e9},
    {"connections", HR_OPTION_COUNT, FIELD(connections), .min = 1, .max = 65536},
    {"token_env", HR_OPTION_TEXT, FIELD(token)},
};

static bool check_path(const char *option, const char *path, hr_error *err) {
    if (path && *path && *path != '.' && path[strlen(path) - 1] != '.' && !strstr(path, ".."))
        return true;
    return hr_reject(err, "env.options.%s has `%.200s` where a path such as result.text belongs",
                     option, path ? path : "something other than text");
}

static bool check_paths(const json_t *paths, hr_error *err) {
    if (json_array_size(paths) == 0)
        return check_path("observation", json_string_value(paths), err);
    for (size_t i = 0; i < json_array_size(paths); i++)
        if (!check_path("observation", json_string_value(json_array_get(paths, i)), err))
            return false;
    return true;
}

static bool check_map(const char *option, const json_t *value, hr_error *err) {
    return !value || json_is_object(value) ||
           hr_reject(err, "env.options.%s must be a map, such as {level: 2}", option);
}

// The config, which is saved with the run, holds only the variable's name.
static bool look_up_token(hr_openenv_settings *settings, hr_error *err) {
    settings->token = getenv(settings->token);
    return (settings->token && *settings->token) ||
           hr_reject(err, "env.options.token_env must name an environment variable that is set, "
                          "such as HF_TOKEN");
}

bool hr_openenv_settings_read(hr_openenv_settings *settings, const json_t *options, hr_error *err) {
    *settings = (hr_openenv_settings){.connections = 256};
    if (!hr_options_read(options, "an OpenEnv server", table, HR_COUNT(table), settings, err))
        return false;
    if (settings->action && settings->format == HR_ACTION_AUTO)
        settings->format = HR_ACTION_TEXT;
    return (!settings->action || check_path("action", settings->action, err)) &&
           (!settings->success || check_path("success", settings->success, err)) &&
           (!settings->observation || check_paths(settings->observation, err)) &&
           check_map("action_extra", settings->action_extra, err) &&
           check_map("reset", settings->reset, err) &&
           (!settings->token || look_up_token(settings, err));
}
