#include "lm/scorer.h"

#include <math.h>

enum { SMALLEST_BUCKET = 256, LOGIT_ROWS = 96 };

enum { BYTES_A_TOKEN = 512 }; // in the packer, and in the caller's result

bool hr_scorer_make_room(hr_scorer *scorer, int length, hr_error *err) {
    const hr_runtime *runtime = scorer->runtime;
    int bucket = SMALLEST_BUCKET;
    while (bucket < length)
        bucket *= 2;
    if (bucket <= scorer->packer.batch.capacity)
        return true;
    hr_scorer_close(scorer);
    hr_pass_plan plan = {
        .rows = bucket, .context = bucket, .logit_rows = LOGIT_ROWS, .rank = runtime->rank};
    size_t bytes = hr_pass_bytes(runtime->model, &plan, hr_team_threads(runtime->team));
    if (!hr_runtime_fit(runtime, bytes + (size_t)bucket * BYTES_A_TOKEN + scorer->other_bytes,
                        bucket > SMALLEST_BUCKET ? "score shorter rows" : NULL, err) ||
        !hr_pass_open(&scorer->pass, runtime->model, &plan, runtime->team, err))
        return false;
    hr_pass_set_adapter(scorer->pass, runtime->adapter);
    return hr_packer_open(&scorer->packer, bucket, err);
}

bool hr_scorer_run(hr_scorer *scorer, const hr_tokens *tokens, hr_error *err) {
    hr_packer *packer = &scorer->packer;
    hr_packed_sequence sequence = {
        .tokens = tokens->ids, .length = (int)tokens->count, .temperature = 1};
    if (!hr_scorer_make_room(scorer, sequence.length, err))
        return false;
    hr_packer_start(packer, &sequence, 1);
    if (!hr_packer_next(packer, err))
        return false;
    if (packer->batch.rows > 0) {
        hr_pass_forward(scorer->pass, &packer->batch);
        if (!hr_pass_check(scorer->pass, err))
            return false;
        hr_pass_targets(scorer->pass, packer->targets, packer->target_count, NULL, NULL);
    }
    for (size_t i = 0; i < packer->target_count; i++)
        if (isnan(packer->targets[i].logprob))
            return hr_reject(err, HR_NOT_FINITE);
    return true;
}

void hr_scorer_close(hr_scorer *scorer) {
    hr_pass_close(scorer->pass);
    hr_packer_close(&scorer->packer);
    scorer->pass = NULL;
}
