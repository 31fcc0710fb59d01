// The tasks that learn from rows of data. Their actor tokenises a row into a group of sequences,
// and they differ in their objective.
#ifndef HR_TASK_SUPERVISED_SUPERVISED_H
#define HR_TASK_SUPERVISED_SUPERVISED_H

#include "task/common/trained.h"

extern const hr_task hr_sft_task, hr_dpo_task, hr_distill_task, hr_pretrain_task;

typedef struct {
    hr_lm_settings lm;
    double epochs; // or 0
    enum { HR_DPO, HR_ORPO } algorithm;
    double beta;
    const char *teacher;
    int teacher_quant;
    enum { HR_FORWARD_KL, HR_REVERSE_KL } divergence;
    double temperature, label_weight;
} hr_supervised_settings;

static inline const hr_supervised_settings *hr_supervised_settings_of(const hr_run_config *config) {
    return config->task_settings;
}

// What a row becomes.
typedef enum {
    HR_ONE_SEQUENCE, // cut at the limit on length
    HR_PAIR,         // the chosen and the rejected, likewise
    HR_PIECES,       // as many as it takes
} hr_row_form;

typedef struct hr_objective hr_objective;

const hr_objective *hr_objective_of(const hr_run_config *config);

// The tasks' functions, from the files named after them.
extern const hr_learner_calls hr_supervised_learner;
extern const hr_actor_calls hr_supervised_actor;
bool hr_supervised_terms(const hr_run_config *config, json_t *terms, hr_error *err);
bool hr_supervised_plan_evaluation(const hr_run_config *config, hr_team *team, size_t *bytes,
                                   hr_error *err);
bool hr_supervised_evaluate(const hr_run_config *config, const hr_evaluation *evaluation,
                            json_t **result, hr_error *err);
bool hr_supervised_describe(const hr_stored_group *group, json_t *episodes, hr_error *err);

#endif
