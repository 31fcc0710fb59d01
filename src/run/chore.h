// A thread that calls one function whenever it is asked to, so that the learner need not.
#ifndef HR_RUN_CHORE_H
#define HR_RUN_CHORE_H

#include "base/error.h"

#include <pthread.h>

typedef bool hr_chore_fn(void *context, hr_error *err);

// Start from {0}. A chore that was not started ignores every call.
typedef struct {
    hr_chore_fn *run;
    void *context;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool started, asked, running, closing, failed;
    hr_error error;
} hr_chore;

bool hr_chore_start(hr_chore *chore, hr_chore_fn *run, void *context, hr_error *err);
// Finishes what was asked for, and ends the thread.
void hr_chore_close(hr_chore *chore);

// Requests that come while it runs add up to one more call. After a failure there is none.
void hr_chore_ask(hr_chore *chore);
bool hr_chore_is_busy(hr_chore *chore);
// These two report the failure, if there has been one.
bool hr_chore_check(hr_chore *chore, hr_error *err);
bool hr_chore_wait(hr_chore *chore, hr_error *err);

#endif
