#ifndef HR_LIB_STATUS_H
#define HR_LIB_STATUS_H

#include "base/error.h"
#include "headrace.h"

// This thread's, for headrace_error.
hr_error *hr_lib_error(void);

static inline headrace_status hr_lib_status(bool ok) {
    return ok ? HEADRACE_OK : (headrace_status)hr_lib_error()->status;
}

// Chooses the kernels, once.
bool hr_lib_start(hr_error *err);

#endif
