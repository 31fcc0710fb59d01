// The agent's processes: one for each episode, or a worker that asks for many.
// The environment's thread uses it, without the hub's lock.
#ifndef HR_API_GATEWAY_LAUNCHER_H
#define HR_API_GATEWAY_LAUNCHER_H

#include "api/gateway/hub.h"
#include "env/chatter.h"
#include "env/child.h"

typedef struct hr_gateway_process hr_gateway_process;

// Start from {0}, and set the first four members.
typedef struct {
    hr_gateway_hub *hub; // which nobody else uses
    uv_loop_t *loop;
    bool worker;
    int most; // processes at once
    hr_command command;
    hr_gateway_process *processes;
    int count;
    bool muted;    // what they write to standard error is not logged
    int64_t ended; // processes so far
    hr_chatter chatter;
    hr_chatter_tail failure_tail; // of the process that last failed an episode
} hr_gateway_launcher;

// Close it even after a failure.
bool hr_gateway_launcher_open(hr_gateway_launcher *launcher, const char *const *arguments,
                              const char *folder, hr_error *err);
// Sees to processes that have ended, and starts those that episodes wait for. Call it after each
// turn of the loop. True if it should be called again within moments.
bool hr_gateway_launcher_tend(hr_gateway_launcher *launcher);
// The session is about to be freed. Its own process gets some time to exit, unless it `failed`.
void hr_gateway_launcher_release(hr_gateway_launcher *launcher, const hr_gateway_session *session,
                                 bool failed);
// Has every process end, at once or after that time.
void hr_gateway_launcher_stop(hr_gateway_launcher *launcher, bool at_once);
// Once `count` is 0.
void hr_gateway_launcher_close(hr_gateway_launcher *launcher);

#endif
