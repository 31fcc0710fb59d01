// Environments compiled into the program. They answer with the protocol's reply objects less the
// `id`, which are checked as any program's are. Each also takes the options of delay.h, which it
// never sees.
#ifndef HR_ENV_BUILTIN_H
#define HR_ENV_BUILTIN_H

#include "env/env.h"

#include <stdatomic.h>

typedef struct {
    const char *name;
    // Makes what all episodes share. `options` is an object, perhaps empty, which outlives
    // it. `folder` does not, and is where relative paths lead from.
    bool (*open)(void **shared, const json_t *options, const char *folder, hr_error *err);
    void (*close)(void *shared);
    // Reset and step return a new reference. NULL, for lack of memory, or {"error": "…"} fails
    // the episode. *episode starts as NULL, and is freed if it was set.
    json_t *(*reset)(void *shared, void **episode, const hr_env_start *start);
    json_t *(*step)(void *episode, const hr_env_turn *turn, const atomic_bool *abandoned);
    void (*free_episode)(void *episode);
    // Optional: how many steps may run at once, each on a thread of its own, where it can block.
    // Such a step gets copies of the turn's JSON and no tokens, shares no JSON with other episodes,
    // and returns soon after *abandoned is set. It keeps to a time limit of its own. Without this,
    // a step runs on the thread that uses hr_env, as a reset always does.
    int (*threads)(const void *shared);
} hr_builtin_env;

// The reply that fails an episode with the error. A `fatal` one ends the run.
json_t *hr_builtin_error(const hr_error *err, bool fatal);

extern const hr_builtin_env hr_calculator_env;
extern const hr_builtin_env hr_check_env;
extern const hr_builtin_env hr_code_env;
extern const hr_builtin_env hr_sql_env;

#endif
