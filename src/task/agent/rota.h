// Which entry of a mix each group of a run plays, and which of that entry's tasks. Entries take
// turns by weight, without chance. When a resume brings other weights, a new phase begins at the
// first group that was never claimed, and each entry goes on from the task that it had reached.
#ifndef HR_TASK_AGENT_ROTA_H
#define HR_TASK_AGENT_ROTA_H

#include "task/agent/mix.h"

// Sets how many of the first `turns` each of `count` weights gets, and gives whose is the next.
// Every weight is above 0.
size_t hr_rota_share_out(const double *weights, size_t count, int64_t turns, int64_t *shares);

typedef struct {
    const hr_mix_entry *entries;
    size_t entry_count;
    json_t *phases; // each {"from": group, "weights": {name: weight}}, the present one last
} hr_rota;

// The entries have names, and some has weight. Close it even after a failure.
bool hr_rota_open(hr_rota *rota, const hr_mix_entry *entries, size_t count, hr_error *err);
// Takes over the phases of the run's earlier starts, and records the present one, whose first group
// is `from`.
bool hr_rota_enroll(hr_rota *rota, const char *run, int64_t from, hr_error *err);
// Takes over the phases of the learner's rota.
bool hr_rota_follow(hr_rota *rota, json_t *phases, hr_error *err);
void hr_rota_close(hr_rota *rota);

// Gives the entry, and the `index` of its task.
size_t hr_rota_get(const hr_rota *rota, int64_t group, int64_t *index);

#endif
