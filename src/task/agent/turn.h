// The text of the turn that a sequence is sampling, and the strings that end it early.
#ifndef HR_TASK_AGENT_TURN_H
#define HR_TASK_AGENT_TURN_H

#include "engine/engine.h"
#include "text/tokenizer.h"

// Whether one of `stops`, an array of strings, has just been sampled.
bool hr_turn_met_stop(const hr_tokenizer *tokenizer, const hr_sequence *sequence,
                      const json_t *stops);

typedef struct {
    const json_t *tools, *stops; // either may be NULL
    bool plain;                  // no tool calls are looked for
} hr_turn_format;

// The message of a turn that has ended, up to the first of the stops. The caller owns *message.
bool hr_turn_message(const hr_tokenizer *tokenizer, const hr_sequence *sequence,
                     hr_turn_format format, json_t **message, hr_error *err);

#endif
