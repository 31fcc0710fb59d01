// Runs a command to its end, on the calling thread, and keeps what it prints.
#ifndef HR_ENV_CODE_CAPTURE_H
#define HR_ENV_CODE_CAPTURE_H

#include "env/command.h"

#include <stdatomic.h>

// `output` gets the start of both standard output and error. After `seconds`, or once *abandoned
// (which may be NULL) is set, the command is ended and the result is false.
bool hr_capture(const hr_command *command, const hr_buf *input, double seconds,
                const atomic_bool *abandoned, hr_buf *output, hr_error *err);
// The last line that is not empty, within `output`, which loses its final line ends.
const char *hr_capture_last_line(hr_buf *output);

#endif
