// A libuv loop that its owner turns for a while at a time, as an environment's poll does.
#ifndef HR_ENV_LOOP_H
#define HR_ENV_LOOP_H

#include "base/error.h"

#include <uv.h>

// It must not move while it is open.
typedef struct {
    uv_loop_t uv;
    uv_timer_t alarm;
} hr_event_loop;

bool hr_event_loop_open(hr_event_loop *loop, hr_error *err);
// Handles what has happened, or waits up to `seconds` for something to.
void hr_event_loop_turn(hr_event_loop *loop, double seconds);
// Once uv_close was called for every handle that the owner added.
void hr_event_loop_close(hr_event_loop *loop);

#endif
