#include "task/agent/agent.h"

#define FIELD(name) offsetof(hr_agent_settings, method.name)

static const char *const algorithms[] = {"grpo", NULL};

static const hr_setting rows[] = {
    {"learn.algorithm", HR_SETTING_CHOICE, FIELD(algorithm), "grpo", .choices = algorithms},
};

const hr_setting_rows hr_method_setting_rows = {rows, HR_COUNT(rows)};
