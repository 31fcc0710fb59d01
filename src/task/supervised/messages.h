// Conversations as data sets hold them, in the form that templates expect.
#ifndef HR_TASK_SUPERVISED_MESSAGES_H
#define HR_TASK_SUPERVISED_MESSAGES_H

#include "base/json.h"

// Appends a column's messages. Text becomes one message from `role`.
bool hr_messages_add(json_t *messages, const json_t *row, const char *column, const char *role,
                     hr_error *err);

#endif
