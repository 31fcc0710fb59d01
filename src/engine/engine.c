#include "base/random.h"
#include "engine/engine_state.h"

#include <stdlib.h>

// More rows than this make a step longer and no token cheaper.
enum { STEP_ROWS = 256, STEP_LOGIT_ROWS = 128, DRAWS_A_LOGIT_ROW = 8 };

size_t hr_engine_token_bytes(const hr_model *model) {
    return model->config.layers *
           hr_kv_page_bytes(hr_model_cache_type(model), model->config.shape, HR_PAGE_SLOTS) /
           HR_PAGE_SLOTS;
}

static void lay_out(hr_engine *engine) {
    const hr_engine_plan *plan = &engine->plan;
    hr_arena *arena = &engine->arena;
    int pages = hr_ceil_div(hr_max(plan->cache_tokens, plan->max_length), HR_PAGE_SLOTS);
    int logit_rows = hr_min(plan->sequences, STEP_LOGIT_ROWS);
    engine->pass_plan = (hr_pass_plan){.mode = HR_PASS_INFER,
                                       .rows = STEP_ROWS,
                                       .context = plan->max_length,
                                       .logit_rows = logit_rows,
                                       .rank = plan->rank,
                                       .cache = &engine->kv};
    engine->draw_capacity = DRAWS_A_LOGIT_ROW * logit_rows;
    hr_cache_lay_out(&engine->cache, arena, pages);
    engine->row_of_slot = hr_arena_take(arena, pages, HR_PAGE_SLOTS * sizeof(int32_t));
    engine->logit_row_of_row = hr_arena_take(arena, STEP_ROWS, sizeof(int32_t));
    engine->logit_rows = hr_arena_take(arena, logit_rows, sizeof(int32_t));
    engine->draws = hr_arena_take(arena, engine->draw_capacity, sizeof *engine->draws);
    engine->finished = hr_arena_take(arena, engine->draw_capacity, sizeof(hr_sequence *));
    size_t page_bytes = hr_engine_token_bytes(engine->model) * HR_PAGE_SLOTS;
    engine->kv = (hr_kv){hr_model_cache_type(engine->model), engine->model->config.shape.head_dim,
                         HR_PAGE_SLOTS, page_bytes, hr_arena_take(arena, pages, page_bytes)};
}

size_t hr_engine_bytes(const hr_model *model, const hr_engine_plan *plan, int threads) {
    hr_engine engine = {.model = model, .plan = *plan};
    lay_out(&engine);
    return engine.arena.used + hr_pass_bytes(model, &engine.pass_plan, threads);
}

bool hr_engine_open(hr_engine **out, const hr_model *model, const hr_engine_plan *plan,
                    hr_team *team, hr_error *err) {
    *out = NULL;
    if (!model->config.rotary && plan->max_length > model->config.context)
        return hr_reject(err, "a length of %d tokens is past the model's %d positions; lower it",
                         plan->max_length, model->config.context);
    hr_engine *engine = *out = malloc(sizeof *engine);
    if (!engine)
        return hr_no_memory(err);
    *engine = (hr_engine){.model = model, .team = team, .plan = *plan};
    lay_out(engine);
    if (hr_arena_allocate(&engine->arena, err)) {
        lay_out(engine);
        if (hr_batch_open(&engine->batch, STEP_ROWS, err) &&
            hr_pass_open(&engine->pass, model, &engine->pass_plan, team, err))
            return true;
    }
    hr_engine_close(engine);
    *out = NULL;
    return false;
}

void hr_engine_close(hr_engine *engine) {
    if (!engine)
        return;
    for (hr_sequence *sequence = engine->oldest, *next; sequence; sequence = next) {
        next = sequence->younger;
        free(sequence);
    }
    hr_pass_close(engine->pass);
    hr_batch_close(&engine->batch);
    hr_arena_free(&engine->arena);
    free(engine);
}

void hr_engine_set_weights(hr_engine *engine, const hr_adapter *adapter, int32_t version) {
    hr_pass_set_adapter(engine->pass, adapter);
    hr_cache_forget(&engine->cache);
    engine->version = version;
}

bool hr_engine_add(hr_engine *engine, uint64_t seed, float temperature, void *owner,
                   hr_sequence **out, hr_error *err) {
    size_t length = (size_t)engine->plan.max_length;
    hr_sequence *sequence = *out = calloc(
        1, sizeof *sequence + length * (2 * sizeof(int32_t) + sizeof(float) + sizeof(uint8_t)));
    if (!sequence)
        return hr_no_memory(err);
    sequence->tokens = (int32_t *)(sequence + 1);
    sequence->versions = sequence->tokens + length;
    sequence->logprobs = (float *)(sequence->versions + length);
    sequence->sampled = (uint8_t *)(sequence->logprobs + length);
    sequence->owner = owner;
    sequence->seed = seed;
    sequence->temperature = temperature;
    sequence->tip = HR_NO_SLOT;
    sequence->older = engine->youngest;
    *(engine->youngest ? &engine->youngest->younger : &engine->oldest) = sequence;
    engine->youngest = sequence;
    return true;
}

void hr_sequence_set_options(hr_sequence *sequence, hr_sequence_options options) {
    sequence->options = options;
}

static void set_state(hr_engine *engine, hr_sequence *sequence, hr_sequence_state state) {
    engine->generating +=
        (state == HR_SEQUENCE_GENERATING) - (sequence->state == HR_SEQUENCE_GENERATING);
    sequence->state = state;
}

void hr_engine_end_turn(hr_engine *engine, hr_sequence *sequence) {
    if (sequence->state == HR_SEQUENCE_GENERATING)
        set_state(engine, sequence, HR_SEQUENCE_PAUSED);
}

void hr_engine_remove(hr_engine *engine, hr_sequence *sequence) {
    if (!sequence)
        return;
    set_state(engine, sequence, HR_SEQUENCE_PAUSED);
    hr_cache_release(&engine->cache, &sequence->tip);
    *(sequence->older ? &sequence->older->younger : &engine->oldest) = sequence->younger;
    *(sequence->younger ? &sequence->younger->older : &engine->youngest) = sequence->older;
    free(sequence);
}

bool hr_engine_prompt(hr_engine *engine, hr_sequence *sequence, const int32_t *tokens, size_t count,
                      int max_tokens, hr_error *err) {
    int max_length = engine->plan.max_length, vocab = engine->model->config.vocab;
    size_t length = sequence->length + count;
    if (length == 0)
        return hr_reject(err, "the prompt is empty");
    if (length >= (size_t)max_length)
        return hr_reject(err, "the prompt has %zu tokens, which leaves no room in a context of %d",
                         length, max_length);
    for (size_t i = 0; i < count; i++) {
        if (tokens[i] < 0 || tokens[i] >= vocab)
            return hr_reject(err,
                             "token %d is outside the model's vocabulary of %d; the tokenizer does "
                             "not belong with the model",
                             tokens[i], vocab);
        sequence->tokens[sequence->length + i] = tokens[i];
    }
    sequence->reused = sequence->turn_start = sequence->length = (int)length;
    sequence->limit = sequence->length + hr_min(max_tokens, max_length - sequence->length);
    set_state(engine, sequence, HR_SEQUENCE_GENERATING);
    return true;
}

typedef struct {
    const hr_engine *engine;
    hr_view logits;
} draw_job;

static void draw_token(const void *context, int index) {
    const draw_job *job = context;
    hr_draw *draw = &job->engine->draws[index];
    hr_sequence *sequence = draw->sequence;
    const float *logits = hr_row(job->logits, draw->logit_row);
    int vocab = job->engine->model->config.vocab;
    hr_random random = {hr_random_key(sequence->seed, (uint64_t)sequence->length)};
    draw->token =
        hr_sample_likeliest(logits, vocab, sequence->temperature, sequence->options.cutoff,
                            hr_random_uniform(&random), &draw->logprob);
    if (draw->token >= 0 && sequence->options.likeliest > 0)
        hr_list_likeliest(logits, vocab, sequence->temperature, sequence->likeliest,
                          sequence->options.likeliest);
}

static hr_sequence_state keep_token(hr_engine *engine, const hr_draw *draw) {
    hr_sequence *sequence = draw->sequence;
    if (draw->token < 0)
        return HR_SEQUENCE_NOT_FINITE;
    int at = sequence->length++;
    sequence->tokens[at] = draw->token;
    sequence->sampled[at] = 1;
    sequence->logprobs[at] = draw->logprob;
    sequence->versions[at] = engine->version;
    engine->counters.sampled_tokens++;
    if (hr_stop_set_has(&engine->plan.stop, draw->token))
        return HR_SEQUENCE_STOPPED;
    return sequence->length >= sequence->limit ? HR_SEQUENCE_AT_LIMIT : HR_SEQUENCE_GENERATING;
}

bool hr_engine_step(hr_engine *engine, hr_step_result *result, hr_error *err) {
    if (!hr_engine_schedule(engine, err))
        return false;
    *result = (hr_step_result){.advanced = engine->batch.rows > 0, .finished = engine->finished};
    if (!result->advanced)
        return true;
    hr_team_enter(engine->team);
    hr_pass_forward(engine->pass, &engine->batch);
    bool ok = hr_pass_check(engine->pass, err);
    if (ok && engine->logit_count > 0) {
        draw_job job = {engine,
                        hr_pass_logits(engine->pass, engine->logit_rows, engine->logit_count)};
        hr_for_rows(engine->team, engine->draw_count, engine->model->config.vocab, draw_token,
                    &job);
    }
    hr_team_leave(engine->team);
    if (!ok)
        return false;
    engine->counters.computed_rows += engine->batch.rows;
    for (int i = 0; i < engine->draw_count; i++) {
        hr_sequence *sequence = engine->draws[i].sequence;
        set_state(engine, sequence, keep_token(engine, &engine->draws[i]));
        if (sequence->state != HR_SEQUENCE_GENERATING)
            engine->finished[result->finished_count++] = sequence;
    }
    return true;
}

int hr_engine_generating(const hr_engine *engine) {
    return engine->generating;
}

hr_engine_counters hr_engine_count(const hr_engine *engine) {
    return engine->counters;
}
