// The program kind, for a kind that starts a program of its own and says more to it.
#ifndef HR_ENV_PROGRAM_H
#define HR_ENV_PROGRAM_H

#include "env/kind.h"

typedef struct {
    const char *key;        // the config's key, for errors
    const json_t *greeting; // the first line of each process, or NULL; outlives the program
    bool wants_tokens;      // steps carry `completion_ids`
    // Optional. Takes each line that is an object with a "notice".
    void (*notice)(void *context, const json_t *object);
    void *context;
} hr_program_dialect;

// As hr_env_program_kind's open, whose other functions then take *out. Reads no options.
bool hr_program_open(void **out, const hr_env_config *config, const hr_program_dialect *dialect,
                     hr_env_episodes *episodes, hr_error *err);
// As the kind's reset. The request also gets the members of `more`.
bool hr_program_reset(void *opaque, hr_env_episode *episode, const hr_env_start *start,
                      const json_t *more);
// How the latest process to end did so, or NULL if none has.
const char *hr_program_last_exit(const void *opaque);

#endif
