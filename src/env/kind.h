// What each kind of environment provides. env.c keeps the episodes and the rules of env.h; a kind
// carries requests, and gives each outcome to hr_env_episodes_answer or hr_env_episodes_fail.
#ifndef HR_ENV_KIND_H
#define HR_ENV_KIND_H

#include "env/episodes.h"

struct hr_env_kind {
    // `episodes` outlives the kind. If *self was set, close is called even after a failure.
    bool (*open)(void **self, const hr_env_config *config, hr_env_episodes *episodes,
                 hr_error *err);
    // Every episode has been released.
    void (*close)(void *self);
    // Reset and step never wait, and are false only when memory ran out.
    bool (*reset)(void *self, hr_env_episode *episode, const hr_env_start *start);
    bool (*step)(void *self, hr_env_episode *episode, const hr_env_turn *turn);
    // The episode is about to be removed. Called only if it has a `state`.
    void (*release)(void *self, hr_env_episode *episode);
    // Takes in what has arrived, waiting at most `seconds`, which is a small fraction of one.
    void (*wait)(void *self, double seconds);
    // Optional. Later episodes should get a fresh start; those in flight go on.
    void (*restart)(void *self);
    // Optional. Adds what the kind knows to the error that ends the run.
    void (*explain)(void *self, hr_error *err);
};

extern const hr_env_kind hr_env_mcp_kind;
extern const hr_env_kind hr_env_builtin_kind, hr_env_program_kind;
extern const hr_env_kind hr_env_python_kind;
extern const hr_env_kind hr_env_mix_kind;
extern const hr_env_kind hr_env_openenv_kind;

#endif
