#include "lib/status.h"

#include "kernel/kernel.h"

#include <pthread.h>

static _Thread_local hr_error last_error;
static hr_error start_error;

const char *headrace_version(void) {
    return HR_VERSION;
}

const char *headrace_error(void) {
    return last_error.message;
}

hr_error *hr_lib_error(void) {
    return &last_error;
}

static void start(void) {
    hr_kernels_init(&start_error);
}

bool hr_lib_start(hr_error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    if (start_error.status != HR_OK)
        *err = start_error;
    return start_error.status == HR_OK;
}
