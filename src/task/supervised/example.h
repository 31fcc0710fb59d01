// A row of data, in any of TRL's shapes, as tokens and a mask.
#ifndef HR_TASK_SUPERVISED_EXAMPLE_H
#define HR_TASK_SUPERVISED_EXAMPLE_H

#include "text/chat.h"

typedef struct {
    const hr_chat *chat; // NULL for a model with no tokenizer, which serves for input_ids
    hr_error why_no_chat;
    int32_t eos; // or -1
    int vocab;
} hr_encoder;

// Start from {0}. Encoding reuses it.
typedef struct {
    hr_tokens tokens;
    hr_buf mask;      // a byte a token: 1 if it is trained
    json_t *messages; // empty unless the row is a conversation
} hr_example;

void hr_example_free(hr_example *example);

bool hr_encode_row(const hr_encoder *encoder, json_t *row, hr_example *example, hr_error *err);
// The chosen one, then the rejected.
bool hr_encode_pair(const hr_encoder *encoder, json_t *row, hr_example pair[2], hr_error *err);

#endif
