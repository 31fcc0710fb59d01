// The sandbox's seccomp filters, which inside/sandbox_supervisor.py installs.
#ifndef HR_ENV_CODE_FILTER_H
#define HR_ENV_CODE_FILTER_H

#include "base/json.h"

// Adds to `settings` two programs in hexadecimal: "allowed" refuses every call that plain
// computing does not need, and "rationed" asks the supervisor before a thread or a file is made.
// Also adds "calls", the numbers of those that the supervisor needs. False without memory.
bool hr_sandbox_describe_filters(json_t *settings);

#endif
