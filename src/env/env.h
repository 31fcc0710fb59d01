// An environment: many episodes at once, asked without waiting and answered through poll.
// One thread makes every call on an hr_env. Only open, poll and close may wait.
#ifndef HR_ENV_ENV_H
#define HR_ENV_ENV_H

#include "base/json.h"
#include "base/success.h"

typedef struct hr_env hr_env;

// Set either `name` or `command`. Nothing here need outlive hr_env_open.
typedef struct {
    const char *name;           // a built-in environment
    const json_t *options;      // its options: an object, or NULL
    const char *const *command; // a program and its arguments, ending in NULL
    const char *folder;         // where the command starts; NULL for the current folder
    double timeout;             // seconds for one reply
} hr_env_config;

typedef enum { HR_SPLIT_TRAIN, HR_SPLIT_EVAL } hr_split;

typedef enum {
    HR_ENV_NOTHING, // no reply came in time
    HR_ENV_REPLY,
    HR_ENV_FAILED, // this episode is over; the others go on
} hr_env_outcome;

// The pointers belong to the environment and last until the next poll; json_incref to keep one.
typedef struct {
    hr_env_outcome outcome;
    int64_t id;
    const char *reason; // why the episode failed; the environment has logged it
    json_t *messages;   // an array of objects with a string `role`; after a reset, not empty
    json_t *tools;      // after a reset, an array of objects that is not empty; otherwise NULL
    double reward;      // finite; 0 after a reset
    bool done;          // false after a reset; always true after a step marked `last`
    bool cut;           // done only because the step was marked `last`
    hr_success success;
} hr_env_reply;

// Refuses an unknown name, bad options, and a command that cannot be found.
bool hr_env_open(hr_env **out, const hr_env_config *config, hr_error *err);
// Ends every process that the environment started.
void hr_env_close(hr_env *env);

// Each reset or step is answered once through poll, and an episode has one request at a time.
// They fail only when memory runs out or that rule is broken. JSON arguments are not kept.

// `id` is never used again on this hr_env and is in [0, 2^53). The seed is cut to its low 31
// bits, which every language's generator takes. `task` may be NULL.
bool hr_env_reset(hr_env *env, int64_t id, uint64_t seed, hr_split split, const json_t *task,
                  hr_error *err);
// A step of an episode whose failure poll has yet to report is dropped; that failure answers it.
bool hr_env_step(hr_env *env, int64_t id, const json_t *message, const char *finish_reason,
                 bool last, hr_error *err);
// Abandons an episode at any point: poll never reports it again. An episode that poll reported
// as done or failed is closed already, and closing it again does nothing.
void hr_env_close_episode(hr_env *env, int64_t id);

// Gives at most one reply, waiting up to `max_wait` seconds for it; it may return sooner with
// nothing. An episode with no request open can fail too, when its process dies.
// False means that the environment always fails and the run must end.
bool hr_env_poll(hr_env *env, double max_wait, hr_env_reply *reply, hr_error *err);

#endif
