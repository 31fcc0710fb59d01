// A command and its descendants, in a process group of their own that does not outlive us.
// The terminal's Ctrl-C does not reach them, and they inherit none of our descriptors.
#ifndef HR_ENV_GROUP_H
#define HR_ENV_GROUP_H

#include "env/command.h"

#include <sys/types.h>

typedef struct {
    pid_t leader, watchdog; // 0 once reaped
    int lifeline;
} hr_process_group;

// `streams` become the command's standard input, output and error. They must be above 2.
bool hr_process_group_start(hr_process_group *group, const hr_command *command,
                            const int streams[3], hr_error *err);
// Whether the command itself has ended. If so, `how` is such as "exited with status 1".
bool hr_process_group_ended(const hr_process_group *group, char *how, size_t size);
void hr_process_group_signal(const hr_process_group *group, int signal);
// Kills the group. True once nothing is left to reap; until then, call it again.
bool hr_process_group_reap(hr_process_group *group);

#endif
