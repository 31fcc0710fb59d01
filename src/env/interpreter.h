// The command that starts a part of the Python package.
#ifndef HR_ENV_INTERPRETER_H
#define HR_ENV_INTERPRETER_H

#include "base/file.h"

typedef struct {
    hr_path python, package_folder; // the second is empty if the package is Python's own
    const char *words[5];           // for the host; ends in NULL, and points into the members above
} hr_interpreter;

// $HEADRACE_PYTHON, or else a Python beside this binary, or else python3 on PATH. A binary under a
// checkout's build/ takes the package from that checkout's python/. One that CMake installed takes
// it from share/, and no Python from beside it.
void hr_interpreter_find(hr_interpreter *interpreter);
// Of the running program.
hr_path hr_binary_folder(void);

#endif
