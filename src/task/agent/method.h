// The config keys that choose the policy loss.
#ifndef HR_TASK_AGENT_METHOD_H
#define HR_TASK_AGENT_METHOD_H

#include "run/config.h"

typedef struct {
    int algorithm;
} hr_method_settings;

extern const hr_setting_rows hr_method_setting_rows;

#endif
