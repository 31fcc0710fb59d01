// What each group of a split plays: an environment, a seed and a row. A config without env.mix is
// a lineup of one.
#ifndef HR_TASK_AGENT_LINEUP_H
#define HR_TASK_AGENT_LINEUP_H

#include "task/agent/rota.h"

typedef struct {
    const hr_mix_entry *entries;
    size_t count;
    hr_split split;
    int64_t step, steps; // of the weights in play, which the owner sets, and of the whole run
    hr_task_source sources[HR_MAX_MIX];
    const hr_task_source *latest; // that gave a task
    hr_rota rota;                 // in training, for a mix
    // In an evaluation, entry i has the groups from firsts[i] up to firsts[i + 1].
    int64_t firsts[HR_MAX_MIX + 1];
} hr_lineup;

// Close it even after a failure.
bool hr_lineup_open(hr_lineup *lineup, const hr_run_config *config, hr_split split, hr_error *err);
void hr_lineup_close(hr_lineup *lineup);
// One environment that plays all of the lineup.
bool hr_lineup_open_env(const hr_lineup *lineup, hr_env **out, hr_error *err);
// Notes in the run's folder what trains, and carries on from its last start.
bool hr_lineup_enroll(hr_lineup *lineup, const char *run, int64_t next_id, hr_error *err);

// Sets the start's entry, seed, split and task. The caller owns *task, which may be NULL.
bool hr_lineup_get(hr_lineup *lineup, int64_t group, hr_env_start *start, json_t **task,
                   hr_error *err);

#endif
