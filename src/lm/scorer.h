// The log-probability of each token of a text, for one text after another.
#ifndef HR_LM_SCORER_H
#define HR_LM_SCORER_H

#include "lm/packer.h"
#include "lm/runtime.h"

// Start from {.runtime = …}.
typedef struct {
    const hr_runtime *runtime;
    size_t other_bytes; // what the caller will take under the runtime's cap
    hr_pass *pass;
    hr_packer packer; // its targets are the result: one for each token after the first
} hr_scorer;

// Grows the buffers, as hr_scorer_run does by itself.
bool hr_scorer_make_room(hr_scorer *scorer, int length, hr_error *err);
// The tokens must be in the model's vocabulary, and fit its context.
bool hr_scorer_run(hr_scorer *scorer, const hr_tokens *tokens, hr_error *err);
void hr_scorer_close(hr_scorer *scorer);

#endif
