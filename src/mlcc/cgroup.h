// Folders of the cgroup2 hierarchy.
#ifndef HR_MLCC_CGROUP_H
#define HR_MLCC_CGROUP_H

#include "base/file.h"

// The one that this process is in, wherever the hierarchy is mounted.
bool hr_cgroup_own(hr_path *folder, hr_error *err);
// Moves this process, with all its threads.
bool hr_cgroup_enter(const char *folder, hr_error *err);
// Also the groups below it. Processes that are left live on in its parent.
void hr_cgroup_remove(const char *folder);

#endif
