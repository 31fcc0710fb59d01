// One choice of a reply, as its tokens are sampled: its text, where stop strings end it, its tool
// calls, and how much of it can no longer change.
#ifndef HR_API_CHOICE_H
#define HR_API_CHOICE_H

#include "api/request.h"

typedef struct {
    hr_scored_token scored;
    size_t offset, character; // where its text starts, in bytes and in characters
} hr_api_sample;

// Start from {0}.
typedef struct {
    hr_buf text;               // whole characters
    size_t start, settled;     // text[start..settled) is final, and the whole content at the end
    const char *finish_reason; // NULL until the end
    json_t *calls;             // at the end, with arguments as objects; may be NULL

    // Kept if the request asks for log-probabilities. Each sample has a row of `likeliest`.
    hr_api_sample *samples;
    hr_scored_token *likeliest;
    size_t sample_count, settled_samples;

    hr_buf unfinished; // the first bytes of a character
    size_t characters, sample_capacity, likeliest_capacity;
} hr_api_choice;

// Takes the token that the sequence has just sampled. The choice may end before the sequence does.
bool hr_api_choice_add(hr_api_choice *choice, const hr_api_request *request,
                       const hr_sequence *sequence, hr_error *err);
void hr_api_choice_free(hr_api_choice *choice);

#endif
