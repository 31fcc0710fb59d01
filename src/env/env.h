// An environment: many episodes at once, asked without waiting and answered through poll.
// One thread makes every call on an hr_env. Only open, poll and close may wait.
#ifndef HR_ENV_ENV_H
#define HR_ENV_ENV_H

#include "base/json.h"
#include "base/success.h"

typedef struct hr_env hr_env;

typedef struct hr_env_kind hr_env_kind;

// Environments that play as one. `open` gives each, as a wrapped one.
typedef struct {
    const char *const *names; // NULL for one that gets no episodes, and is not opened
    size_t count;
    bool (*open)(const void *context, size_t entry, hr_env **out, hr_error *err);
    const void *context;
} hr_env_mix;

// The config's `env` section. Nothing here need outlive hr_env_open.
typedef struct {
    // Exactly one of these sets the problems and gives the rewards.
    const char *name;           // a built-in environment
    const char *const *command; // a program and its arguments, ending in NULL
    const json_t *python;
    const char *openenv;
    const json_t *agent;
    const hr_env_mix *mix;

    const json_t *mcp;     // tool servers, or NULL
    const json_t *options; // an object, or NULL
    const char *folder;    // where programs start and paths lead from; NULL for the current one
    double timeout;        // seconds for one reply
    size_t max_output;     // bytes of one tool's result; 0 is no limit

    // Of the run, for env.python.
    const json_t *columns; // an object whose keys the rows have between them, or NULL
    int64_t steps;         // of training; 0 if they are not known

    const hr_env_kind *kind; // for a kind that a higher layer provides; otherwise NULL
    bool wrapped;            // another environment passes on its failures, and logs them
} hr_env_config;

typedef enum { HR_SPLIT_TRAIN, HR_SPLIT_EVAL } hr_split;

typedef struct {
    int64_t id;     // never used again on this hr_env, and in [0, 2^53)
    int64_t group;  // likewise. All its episodes are reset before the next poll
    int group_size; // 0 counts as 1, and makes the episode a group of its own
    uint64_t seed;  // cut to its low 31 bits, which every language's generator takes
    hr_split split;
    const json_t *task; // may be NULL
    size_t entry;       // which environment of a mix
    int64_t step;       // of the weights that begin the episode
} hr_env_start;

typedef struct {
    const json_t *message;
    const char *finish_reason;
    bool last;
    bool no_room; // the last reply left none to answer in, so the message is empty
    // Turns and results since the last step that a wrapping environment dealt with, or NULL.
    const json_t *earlier;
    // The whole sequence, which may be empty. The first turn began at `prompt_length`.
    const int32_t *tokens;
    size_t length, prompt_length, turn_start;
} hr_env_turn;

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
    json_t *rewards; // named parts, for their curves: an object of numbers, or NULL
    // With `rewrite`, `messages` is the whole conversation, and `tools`, unless NULL, replaces the
    // tools: an empty array by none.
    bool rewrite;
    // For the next turn alone.
    int max_tokens; // 0 leaves it to the config, which it cannot exceed
    json_t *stop;   // an array of strings that end it, or NULL
    bool plain;     // no tool calls are looked for in its text
    json_t *object; // the protocol's reply that all this was read from
} hr_env_reply;

// How many sources of problems the config names.
int hr_env_sources(const hr_env_config *config);
// Refuses an unknown name, bad options, and a command that cannot be found.
bool hr_env_open(hr_env **out, const hr_env_config *config, hr_error *err);
// Ends every process that the environment started.
void hr_env_close(hr_env *env);

// Each reset or step is answered once through poll, and an episode has one request at a time.
// They fail only when memory runs out or that rule is broken. JSON arguments are not kept.

bool hr_env_reset(hr_env *env, const hr_env_start *start, hr_error *err);
// A step of an episode whose failure poll has yet to report is dropped; that failure answers it.
bool hr_env_step(hr_env *env, int64_t id, const hr_env_turn *turn, hr_error *err);
// Abandons an episode at any point: poll never reports it again. An episode that poll reported
// as done or failed is closed already, and closing it again does nothing.
void hr_env_close_episode(hr_env *env, int64_t id);

// Gives at most one reply, waiting up to `max_wait` seconds for it; it may return sooner with
// nothing. An episode with no request open can fail too, when its process dies.
// False means that the environment always fails and the run must end.
bool hr_env_poll(hr_env *env, double max_wait, hr_env_reply *reply, hr_error *err);
// Appends what the environment knows of its last failure, such as the end of its standard error.
void hr_env_explain(hr_env *env, hr_error *err);

#endif
