// Lets another process take away this one's power to change a folder. While a folder is staged,
// all that base/file.h writes, makes, renames or removes within it passes through a staging folder.
// Once that is gone these calls fail, however long ago their caller last looked.
#ifndef HR_BASE_STAGING_H
#define HR_BASE_STAGING_H

#include "base/file.h"

enum { HR_MAX_STAGED = 3 };

// For the whole process. Both paths are absolute, and the caller makes and removes the second.
void hr_staging_add(const char *folder, const char *staging);
void hr_staging_clear(void);

// If the path is in a staged folder, gives a new name in its staging folder.
bool hr_staging_name(const char *path, hr_path *staged);
// Whether the path is in a staging folder.
bool hr_staging_holds(const char *path);
// Whether both folders exist, and no rename leads from one to the other.
bool hr_folders_are_apart(const char *first, const char *second);

#endif
