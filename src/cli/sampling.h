// How `generate` and `chat` sample, and show what they have sampled.
#ifndef HR_CLI_SAMPLING_H
#define HR_CLI_SAMPLING_H

#include "cli/cli.h"
#include "engine/engine.h"

#include <signal.h>

#define HR_FLAG_TOP_P                                                                              \
    { "top-p", "P", "sample among the likeliest tokens that add up to P (default: 1)" }
#define HR_FLAG_TOP_K                                                                              \
    { "top-k", "K", "sample among the K likeliest tokens (default: 0, which is all)" }

typedef struct {
    int64_t max_tokens, seed;
    double temperature;
    hr_cutoff cutoff;
} hr_sampling;

// Overwrites the members whose flags were given.
bool hr_args_sampling(const hr_args *args, hr_sampling *sampling, hr_error *err);
// Adds a sequence that samples so.
bool hr_sampling_add(const hr_sampling *sampling, hr_engine *engine, hr_sequence **out,
                     hr_error *err);

typedef enum { HR_SHOW_NOTHING, HR_SHOW_TEXT, HR_SHOW_PRINTABLE } hr_showing;

typedef struct {
    hr_engine *engine;
    hr_sequence *sequence;
    const hr_tokenizer *tokenizer;
    unsigned first_decode;            // the flags for the turn's first token
    hr_showing show;                  // on standard output, as it is sampled
    const volatile sig_atomic_t *cut; // ends the turn early once it is set; may be NULL
} hr_sampled_turn;

// Samples to the end of the turn, and gives its text in an empty buffer.
bool hr_sample_turn(const hr_sampled_turn *turn, hr_buf *text, hr_error *err);

#endif
