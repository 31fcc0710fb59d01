// The terms (run/task.h) that every task with a language model has.
#ifndef HR_TASK_COMMON_TERMS_H
#define HR_TASK_COMMON_TERMS_H

#include "task/common/source.h"
#include "task/common/trained.h"

// Of the model, its adapter and its template. `chat` is NULL for a model without a tokenizer.
bool hr_lm_terms(json_t *terms, const hr_run_config *config, const hr_model *model,
                 const hr_chat *chat, hr_error *err);
// Of the rows that train.
bool hr_source_terms(json_t *terms, const hr_task_source *source, hr_error *err);

#endif
