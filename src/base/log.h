// Progress and warnings, on standard error. Safe from any thread.
#ifndef HR_BASE_LOG_H
#define HR_BASE_LOG_H

#include "base/error.h"

// Prints one line. Control characters are escaped, as the text may come from a model or a tool, and
// URLs lose their passwords.
void hr_log(const char *format, ...) HR_PRINTF(1);
// While it is set, hr_log prints nothing.
void hr_log_mute(bool mute);

// Whether standard error is a terminal that can redraw a line.
bool hr_log_is_live(void);
// Keeps one line at the bottom of a terminal, below later log lines; "" removes it.
// Does nothing when standard error is not a terminal.
void hr_log_status(const char *line);

#endif
