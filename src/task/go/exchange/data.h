// Training on `data`, in the place of self-play, and scoring on what is held out of it.
#ifndef HR_TASK_GO_EXCHANGE_DATA_H
#define HR_TASK_GO_EXCHANGE_DATA_H

#include "base/rows/order.h"
#include "task/go/exchange/corpus.h"
#include "task/go/source.h"

// The items of one split, shuffled on each pass. Start from {0}.
typedef struct {
    hr_go_corpus corpus;
    size_t *members, count;
    hr_row_order order;
    uint64_t seed;
    float komi;
} hr_go_data;

// Close it even after a failure.
bool hr_go_data_open(hr_go_data *data, const hr_run_config *config, const hr_go_shape *shape,
                     bool held_out, bool quiet, hr_error *err);
void hr_go_data_close(hr_go_data *data);
// It depends on the index alone, so a resumed run neither skips nor repeats one. Free the episode
// even after a failure.
bool hr_go_data_get(hr_go_data *data, int64_t index, hr_go_episode *episode, hr_error *err);

extern const hr_go_source hr_go_reading;

// Whether the config has positions to score on. If not, a network is rated by a match.
bool hr_go_has_exam(const hr_run_config *config);
// Adds to *bytes, and checks eval.data, so that a mistake there shows before any training.
bool hr_go_plan_exam(const hr_run_config *config, const hr_go_network *network, hr_team *team,
                     size_t *bytes, hr_error *err);
// As a task's evaluate.
bool hr_go_examine(const hr_run_config *config, const hr_evaluation *evaluation, json_t **result,
                   hr_error *err);

#endif
