// Ending a long command in good order.
#ifndef HR_CLI_SIGNALS_H
#define HR_CLI_SIGNALS_H

#include <stdatomic.h>

extern atomic_bool hr_stop_asked;

// From now on SIGINT and SIGTERM set hr_stop_asked. A second of the same kind kills the process.
void hr_catch_stop_signals(void);

#endif
