// A chat request's messages and tools, from the API's forms to those that templates expect.
#ifndef HR_API_MESSAGES_H
#define HR_API_MESSAGES_H

#include "api/problem.h"

// In place: content becomes one string, a call's arguments an object, and "developer" "system".
// *room is as for hr_api_afford.
bool hr_api_prepare_messages(json_t *messages, size_t *room, hr_api_problem *problem);

// Checks the schemas. The caller owns *names, an array of {"name"}, even after a failure.
bool hr_api_tool_names(const json_t *tools, json_t **names, hr_api_problem *problem);

#endif
