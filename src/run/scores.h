// RUN/evals.jsonl: a line for each evaluation during training. It alone says which checkpoint is
// the best, so there is no second record to fall out of step with it.
#ifndef HR_RUN_SCORES_H
#define HR_RUN_SCORES_H

#include "run/config.h"
#include "run/steps.h"

// An array of the whole lines, which is empty if there is no file. The caller owns it.
bool hr_scores_load(const char *run, json_t **lines, hr_error *err);
bool hr_scores_save(const char *run, const json_t *lines, hr_error *err);
// One thread at a time.
bool hr_scores_append(const char *run, const json_t *line, hr_error *err);

// Stands for all in the config that could change a score. The caller owns it.
json_t *hr_scores_settings(const hr_run_config *config);
// With the members of `result`, which is a task's, or holds only "error". The caller owns it.
json_t *hr_score_line(int64_t step, json_t *settings, json_t *result);

int64_t hr_score_step(const json_t *line);
bool hr_score_has_result(const json_t *line);
// Measured under other settings than the run's present ones.
bool hr_score_is_outdated(const json_t *line);
// Whether `line` takes the place of `best`, which may be NULL.
bool hr_score_beats(const json_t *line, const json_t *best);
// Of the lines whose checkpoint is among `kept`, or NULL.
json_t *hr_scores_best(const json_t *lines, const hr_steps *kept);

// Appends a task's result, or a line's, in words.
void hr_score_describe(hr_buf *out, const json_t *result);

#endif
