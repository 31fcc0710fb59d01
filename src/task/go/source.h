// Where the actor's games come from. The actor stores them, and a source only makes them.
#ifndef HR_TASK_GO_SOURCE_H
#define HR_TASK_GO_SOURCE_H

#include "task/go/go.h"

// As hr_actor_calls, but for these differences.
typedef struct {
    // The network gives the run's shape, and outlives the source.
    bool (*open)(void **source, const hr_run_config *config, const hr_go_network *network,
                 hr_team *team, size_t *bytes, hr_error *err);
    bool (*load)(void *source, hr_error *err);
    void (*close)(void *source);
    // NULL if it needs none.
    bool (*set_weights)(void *source, const hr_buf *weights, int64_t step, hr_error *err);
    bool (*has_room)(void *source);
    bool (*start)(void *source, int64_t id, hr_error *err);
    // The actor waits if it has not worked.
    bool (*advance)(void *source, bool *worked, hr_error *err);
    // Sets *episode to a finished one, which lasts until the next call of any kind, or to NULL.
    // It may add curves of its own.
    bool (*collect)(void *source, const hr_go_episode **episode, int64_t *id, hr_named_sums *curves,
                    hr_error *err);
} hr_go_source;

extern const hr_go_source hr_go_selfplay;

#endif
