// Batched generation. Each step runs one batch, made of the next tokens of the oldest sequences
// that want any. A paused sequence takes no place in it. One thread uses an engine.
//
// What a sequence samples depends on its tokens, its seed and the weights alone: not on the other
// sequences, the thread count, or whether its cache was evicted and computed again.
#ifndef HR_ENGINE_ENGINE_H
#define HR_ENGINE_ENGINE_H

#include "lm/adapter.h"
#include "nn/likeliest.h"

typedef struct hr_engine hr_engine;

typedef struct {
    int max_length;   // of a sequence
    int sequences;    // how many are expected to generate at once; more take turns
    int cache_tokens; // raised to what one sequence needs
    int rank;         // the most of any adapter that will be set
    hr_stop_set stop;
} hr_engine_plan;

typedef enum {
    HR_SEQUENCE_PAUSED, // before its first turn, or after hr_engine_end_turn
    HR_SEQUENCE_GENERATING,
    HR_SEQUENCE_STOPPED,    // sampled a stop token, which is kept
    HR_SEQUENCE_AT_LIMIT,   // of the turn or of max_length
    HR_SEQUENCE_NOT_FINITE, // the logits were not
} hr_sequence_state;

enum { HR_MAX_LIKELIEST = 20 };

// What training leaves at {0}: it learns from draws of the whole distribution.
typedef struct {
    hr_cutoff cutoff;
    int likeliest; // how many tokens to list at each draw: at most the vocabulary and the maximum
} hr_sequence_options;

// Owned by the engine, and read by the caller.
typedef struct hr_sequence {
    hr_sequence_state state;
    int length, turn_start;
    int32_t *tokens;
    uint8_t *sampled;  // 1 or 0 for each token
    float *logprobs;   // where sampled
    int32_t *versions; // likewise, of the weights
    void *owner;       // the caller's
    int reused;        // tokens before the turn that the cache spared it from computing
    hr_scored_token likeliest[HR_MAX_LIKELIEST]; // at the last draw; a step draws at most once

    hr_sequence_options options;
    uint64_t seed;
    float temperature;
    int limit, cached;
    int32_t tip;
    struct hr_sequence *older, *younger;
} hr_sequence;

typedef struct {
    int64_t computed_rows, sampled_tokens, evictions;
} hr_engine_counters;

size_t hr_engine_bytes(const hr_model *model, const hr_engine_plan *plan, int threads);
size_t hr_engine_token_bytes(const hr_model *model);
bool hr_engine_open(hr_engine **out, const hr_model *model, const hr_engine_plan *plan,
                    hr_team *team, hr_error *err);
void hr_engine_close(hr_engine *engine);

// Call it between two steps whenever the model or the adapter (or NULL) has changed. Running
// sequences keep their cache, and new ones use nothing that older weights computed.
void hr_engine_set_weights(hr_engine *engine, const hr_adapter *adapter, int32_t version);

bool hr_engine_add(hr_engine *engine, uint64_t seed, float temperature, void *owner,
                   hr_sequence **out, hr_error *err);
void hr_sequence_set_options(hr_sequence *sequence, hr_sequence_options options);
// At any time between steps. Its tokens stay in the cache until their pages are needed.
void hr_engine_remove(hr_engine *engine, hr_sequence *sequence);
// Appends the tokens and starts a turn of up to `max_tokens`. Refuses tokens that leave no room
// to sample or are not in the vocabulary, and an empty sequence.
bool hr_engine_prompt(hr_engine *engine, hr_sequence *sequence, const int32_t *tokens, size_t count,
                      int max_tokens, hr_error *err);
// Ends a turn early. The sequence keeps its tokens, and may be prompted again.
void hr_engine_end_turn(hr_engine *engine, hr_sequence *sequence);

typedef struct {
    bool advanced;          // false if no sequence is generating
    hr_sequence **finished; // those whose turn ended; valid until the next step
    int finished_count;
} hr_step_result;

bool hr_engine_step(hr_engine *engine, hr_step_result *result, hr_error *err);

int hr_engine_generating(const hr_engine *engine);
hr_engine_counters hr_engine_count(const hr_engine *engine);

#endif
