#include "task/agent/environment.h"

#include "api/gateway/gateway.h"
#include "task/agent/agent.h"

#define FIELD(name) offsetof(hr_agent_settings, env.name)

// An agent ends its own episodes, so its limit only guards against loops.
enum { AUTO_TURNS = 4, AUTO_TURNS_OF_AN_AGENT = 50 };

static const hr_setting rows[] = {
    {"env.name", HR_SETTING_TEXT, FIELD(name), .fallback = NULL},
    {"env.command", HR_SETTING_TEXT_LIST, FIELD(command), .fallback = NULL},
    {"env.python", HR_SETTING_VALUE, FIELD(python), .fallback = NULL},
    {"env.openenv", HR_SETTING_TEXT, FIELD(openenv), .fallback = NULL},
    {"env.agent", HR_SETTING_VALUE, FIELD(agent), .fallback = NULL},
    {"env.mcp", HR_SETTING_VALUE, FIELD(mcp), .fallback = NULL},
    {"env.folder", HR_SETTING_PATH, FIELD(folder), .fallback = "."},
    {"env.options", HR_SETTING_MAP, FIELD(options), .fallback = NULL},
    {"env.max_turns", HR_SETTING_INT, FIELD(max_turns), "auto", 1, 1e6, .allow_auto = true},
    {"env.max_output", HR_SETTING_INT, FIELD(max_output), "4096", 64, .max = 1 << 24},
    {"env.timeout", HR_SETTING_REAL, FIELD(timeout), "60", .max = 1e6, .above_min = true},
};

const hr_setting_rows hr_environment_setting_rows = {rows, HR_COUNT(rows)};

void hr_environment_settle(hr_environment_settings *settings) {
    if (settings->max_turns == 0)
        settings->max_turns = settings->agent ? AUTO_TURNS_OF_AN_AGENT : AUTO_TURNS;
}

bool hr_environment_open(hr_env **out, const hr_environment_settings *settings, bool has_data,
                         hr_error *err) {
    hr_env_config config = {
        .name = settings->name,
        .command = settings->command.count ? settings->command.items : NULL,
        .python = settings->python,
        .openenv = settings->openenv,
        .agent = settings->agent,
        .kind = settings->agent ? &hr_gateway_kind : NULL,

        .mcp = settings->mcp,
        .options = settings->options,
        .folder = settings->folder,
        .timeout = settings->timeout,
        .max_output = (size_t)settings->max_output,
        .columns = settings->columns,
        .steps = settings->steps,
        .wrapped = settings->wrapped,
    };
    if (config.agent && config.mcp)
        return hr_reject(err, "env.agent takes no env.mcp, as an agent calls its own tools");
    if (has_data && hr_env_sources(&config) == 0)
        config.name = "check";
    return hr_env_open(out, &config, err);
}
