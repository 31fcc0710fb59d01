// What tells the supervised tasks apart: a loss over the sequences of some rows.
#ifndef HR_TASK_SUPERVISED_OBJECTIVE_H
#define HR_TASK_SUPERVISED_OBJECTIVE_H

#include "store/episode.h"
#include "task/common/trainee.h"
#include "task/supervised/supervised.h"

// In a record's notes: how many rows were skipped just before this one.
#define HR_SKIPPED_BEFORE "skipped_before"

// Sums, which an objective's report turns into means.
typedef struct {
    int64_t rows, cut_rows, tokens, trained_tokens, computed_tokens;
    double loss, cross_entropy, chosen_reward, rejected_reward;
    int64_t correct; // tokens or pairs
} hr_lesson_sums;

// The rows of a step, or some of an evaluation's. Start from {.trainee = ...}.
typedef struct {
    hr_trainee *trainee;
    bool training;
    hr_packed_sequence *sequences; // in the order of their rows; `index` is the place here
    size_t count, capacity;
    hr_lesson_sums sums;
    hr_buf scratch; // the objective's
} hr_lesson;

struct hr_objective {
    hr_row_form form;
    // Adds to what every task needs. May be NULL.
    void (*need)(const hr_run_config *config, hr_trainee_needs *needs);
    // Refuses an opened trainee that it cannot teach. May be NULL.
    bool (*check)(const hr_trainee *trainee, hr_error *err);
    // Adds to the sums and, in training, to the gradient. May reorder the sequences.
    bool (*run)(hr_lesson *lesson, hr_error *err);
    // Sets "loss" and the objective's own metrics.
    void (*report)(const hr_lesson *lesson, json_t *metrics);
};

extern const hr_objective hr_imitation, hr_pretraining, hr_preference, hr_distillation;

hr_trainee_needs hr_supervised_needs(const hr_run_config *config);
// As the learner opens it, so that under LoRA the two are one copy.
bool hr_supervised_open_model(hr_model **out, const hr_run_config *config, bool lora,
                              hr_error *err);

// The group must stay as it is until the lesson has run.
bool hr_lesson_add(hr_lesson *lesson, const hr_episode_group *group, hr_error *err);
// Runs the objective on the rows added since the last call. Without a gradient it only scores.
bool hr_lesson_run(hr_lesson *lesson, float *gradient, hr_error *err);
// After a step on several ranks, each of which has the whole batch's rows and tokens already.
void hr_lesson_add_other_ranks(hr_lesson *lesson);
void hr_lesson_report(const hr_lesson *lesson, json_t *metrics);
void hr_lesson_free(hr_lesson *lesson);

// For objectives. Room for `count` items, zeroed, or NULL.
void *hr_lesson_scratch(hr_lesson *lesson, size_t count, size_t item_size);
// Packs this rank's share of the sequences, and calls `score` between each batch's forward and
// backward pass.
typedef bool hr_batch_score(hr_lesson *lesson, hr_error *err);
bool hr_lesson_batches(hr_lesson *lesson, hr_batch_score *score, hr_error *err);
void hr_set_mean(json_t *metrics, const char *key, double sum, int64_t count);

#endif
