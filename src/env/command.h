// A user's command, checked once and kept ready to start any number of times.
#ifndef HR_ENV_COMMAND_H
#define HR_ENV_COMMAND_H

#include "base/file.h"

// Owns its members.
typedef struct {
    hr_path program, folder;       // absolute
    char **arguments, **variables; // each ends in NULL
} hr_command;

// Finds the program as a shell in `folder` would; NULL is the current folder.
// Free the command even after a failure.
bool hr_command_prepare(hr_command *command, const char *const *arguments, const char *folder,
                        hr_error *err);
void hr_command_free(hr_command *command);

#endif
