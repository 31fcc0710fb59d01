// Headrace as a library: run a model, or be the learner of a run with any framework.
// docs/library.md has the manual. Link with -lheadrace.
//
// A function that can fail returns a status, and then headrace_error() says why. Structs that the
// library hands out may gain members at their end.
#ifndef HEADRACE_H
#define HEADRACE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

// As the exit statuses of the commands.
typedef enum { HEADRACE_OK = 0, HEADRACE_FAILURE = 1, HEADRACE_BAD_INPUT = 2 } headrace_status;

const char *headrace_version(void);
// Of this thread's last call that failed.
const char *headrace_error(void);

// ---- A model. One thread uses it, and what it hands out lasts until its next call.

typedef struct headrace_model headrace_model;

// `name` is a hub id, a folder, or a .gguf or .tiles file. `quant` is "f32", "bf16", "q8", "q4" or
// NULL, and `adapter` a PEFT folder or NULL. 0 threads is one a core.
headrace_status headrace_model_load(headrace_model **model, const char *name, const char *quant,
                                    const char *adapter, int threads);
// Accepts NULL.
void headrace_model_close(headrace_model *model);

// Continues a text, as `headrace generate` does. A temperature of 0 takes the likeliest tokens.
headrace_status headrace_generate(headrace_model *model, const char *prompt, int max_tokens,
                                  float temperature, uint64_t seed, const char **text);
// Gives the text's tokens, and the log-probability of each after the first.
headrace_status headrace_score(headrace_model *model, const char *text, size_t *count,
                               const int32_t **tokens, const float **logprobs);

// ---- A learner. The library keeps the store, the ledger and the run folder, on threads of its
// own, and asks the caller to compute. A process has one at a time. Each function may be called
// from any thread, but not from two at once.

typedef struct headrace_learner headrace_learner;

// Opens or resumes the run, as `headrace learner` does. `words` ends with NULL, and holds the
// config file, key=value overrides, and any of --act (play episodes too, as `headrace train` does),
// --fresh and --threads=N.
headrace_status headrace_learner_open(headrace_learner **learner, const char *const *words);
// Waits until this learner has the run, which for a standby may be long. *plan is a JSON object
// with the model, the settings and the weights to start from, or NULL if it was stopped first.
headrace_status headrace_learner_plan(headrace_learner *learner, const char **plan);

typedef enum { HEADRACE_INT32, HEADRACE_FLOAT32 } headrace_type;

typedef struct {
    const char *name;
    int32_t part; // a batch has several if it is too large for one pass
    headrace_type type;
    int64_t rows, columns;
    const void *data;
} headrace_array;

typedef enum {
    HEADRACE_END,   // the run has finished or was stopped
    HEADRACE_TRAIN, // on the arrays, and then call headrace_learner_trained
    HEADRACE_SAVE,  // the weights after all batches so far, and then call headrace_learner_saved
} headrace_request_kind;

typedef struct {
    headrace_request_kind kind;
    int32_t publish; // whether a save wants the weights for the actors
    int64_t step;
    double rate; // of learning
    size_t array_count;
    const headrace_array *const *arrays;
    const char *checkpoint; // an empty folder for weights.safetensors and any other state, or NULL
} headrace_request;

// Waits for the next request, which lasts until the next call. It may be called before the last is
// answered, to have the next batch ready. `lanes`, the same in every call, is how many rows an
// array has, or for Go what divides them: one for each device that computes apart.
headrace_status headrace_learner_next(headrace_learner *learner, int lanes,
                                      const headrace_request **request);
// Call it as the oldest unanswered step ends. `metrics` is a JSON object with at least "loss", and
// `busy_s` is how long the device worked on it.
headrace_status headrace_learner_trained(headrace_learner *learner, const char *metrics,
                                         double busy_s);
// `weights` is a safetensors file of the plan's "tensors", which is copied, or NULL if not wanted.
headrace_status headrace_learner_saved(headrace_learner *learner, const void *weights, size_t size);
// After HEADRACE_END: what `headrace status --json` prints, which lasts until the next call.
headrace_status headrace_learner_status(headrace_learner *learner, const char **status);
// Asks for a last checkpoint and then the end. Safe in a signal handler.
void headrace_learner_stop(headrace_learner *learner);
// Ends the run as failed, without a checkpoint, and with that any call that waits. Returns once
// that is recorded.
void headrace_learner_abandon(headrace_learner *learner, const char *reason);
// Once no other call is in progress. Before HEADRACE_END it abandons the run. Accepts NULL.
void headrace_learner_close(headrace_learner *learner);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
