// What the files of the engine share.
#ifndef HR_ENGINE_ENGINE_STATE_H
#define HR_ENGINE_ENGINE_STATE_H

#include "engine/cache.h"
#include "engine/engine.h"
#include "lm/pass.h"

// A sequence that samples in this step.
typedef struct {
    hr_sequence *sequence;
    int logit_row;
    int32_t token;
    float logprob;
} hr_draw;

struct hr_engine {
    const hr_model *model;
    hr_team *team;
    hr_engine_plan plan;
    hr_pass_plan pass_plan;
    hr_arena arena;
    hr_cache cache;
    hr_kv kv;
    hr_pass *pass;
    int32_t version;
    hr_sequence *oldest, *youngest;
    int generating;
    hr_engine_counters counters;

    // The present step. The two maps hold an index plus 1, and are all 0 between steps.
    hr_batch batch;
    int32_t *row_of_slot, *logit_row_of_row;
    int32_t *logit_rows;
    int logit_count;
    hr_draw *draws;
    int draw_count, draw_capacity;
    hr_sequence **finished;
};

// Chooses the rows and the draws of a step.
bool hr_engine_schedule(hr_engine *engine, hr_error *err);

#endif
