// Environments compiled into the program. They answer at once, on the thread that uses hr_env,
// with the protocol's reply objects less the `id`, which are checked as any program's are.
// Each also takes the options of delay.h, which it never sees.
#ifndef HR_ENV_BUILTIN_H
#define HR_ENV_BUILTIN_H

#include "env/env.h"

typedef struct {
    const char *name;
    // Makes what all episodes share. `options` is an object, perhaps empty, and is not kept.
    bool (*open)(void **shared, const json_t *options, hr_error *err);
    void (*close)(void *shared);
    // Reset and step return a new reference. NULL, for lack of memory, or {"error": "…"} fails
    // the episode. `task` may be NULL. *episode starts as NULL, and is freed if it was set.
    json_t *(*reset)(void *shared, void **episode, uint32_t seed, hr_split split,
                     const json_t *task);
    json_t *(*step)(void *episode, const json_t *message, const char *finish_reason, bool last);
    void (*free_episode)(void *episode);
} hr_builtin_env;

extern const hr_builtin_env hr_calculator_env;

#endif
