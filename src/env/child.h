// One child process on a libuv loop: bytes go in without waiting, and lines come out.
#ifndef HR_ENV_CHILD_H
#define HR_ENV_CHILD_H

#include "env/command.h"

#include <uv.h>

enum { HR_CHILD_LINE_MIB = 16 };

typedef struct hr_child hr_child;

// Lines come without their line end, and with a NUL after them.
typedef struct {
    void *context;
    // `cut` marks the start of a line that passed the limit. The rest of it is dropped.
    void (*output)(void *context, const char *line, size_t size, bool cut);
    void (*error_output)(void *context, const char *line, size_t size);
    // Called once, after the last line. `how` is such as "exited with status 1".
    void (*ended)(void *context, const char *how);
} hr_child_listener;

bool hr_child_start(hr_child **out, uv_loop_t *loop, const hr_command *command,
                    hr_child_listener listener, hr_error *err);
// Takes over the bytes. False if memory ran out; a child that is gone shows through `ended`.
bool hr_child_send(hr_child *child, hr_buf *bytes);
// Whether it may still answer.
bool hr_child_is_running(hr_child *child);
// Whether its output so far stops in the middle of a line.
bool hr_child_has_partial_line(const hr_child *child);
// Closes its input, and then sends SIGTERM and SIGKILL, a second apart, for as long as it runs.
void hr_child_stop(hr_child *child);

// Whether hr_child_tend has work within moments, so that the loop should not sleep long.
bool hr_child_is_ending(const hr_child *child);
// Call it after each turn of the loop. False means that the child and its descendants are gone;
// the loop frees it on the next turn.
bool hr_child_tend(hr_child *child);

#endif
