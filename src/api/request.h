// The body of a request for completions, checked and turned into tokens.
#ifndef HR_API_REQUEST_H
#define HR_API_REQUEST_H

#include "api/model.h"
#include "api/problem.h"
#include "engine/engine.h"

enum { HR_API_MAX_CHOICES = 128, HR_API_MAX_STOPS = 16, HR_API_MAX_STOP_BYTES = 256 };

// Start from the first two members.
typedef struct {
    const hr_api_model *model;
    bool is_chat;
    hr_tokens *prompts;
    int prompt_count, n; // choice i continues prompt i / n
    int max_tokens;
    float temperature;
    hr_sequence_options options;
    uint64_t seed;
    uint64_t nonce; // random even with a seed, for ids
    json_t *stops;  // an array of strings
    json_t *tools;  // with names alone; NULL if no call is looked for
    json_t *echoes; // the text of each prompt; NULL unless the reply repeats it
    bool single_call, logprobs, stream, include_usage;
} hr_api_request;

// For /chat/completions or /completions, whose JSON may take up `room` bytes once it is parsed.
// Safe from any thread. Free the request even after a failure.
bool hr_api_request_parse(hr_api_request *request, const hr_buf *body, size_t room,
                          hr_api_problem *problem);
// All of that for a chat but its prompt, for a caller that renders the messages itself. They are
// prepared in place, and *tools, which may be NULL, is what the template is to see.
bool hr_api_request_read_chat(hr_api_request *request, json_t *body, size_t room,
                              const json_t **tools, hr_api_problem *problem);
void hr_api_request_free(hr_api_request *request);

static inline int hr_api_choice_count(const hr_api_request *request) {
    return request->prompt_count * request->n;
}

// Adds a choice's sequence to the engine, and starts its turn.
bool hr_api_request_start(const hr_api_request *request, int choice, hr_engine *engine,
                          hr_sequence **out, hr_error *err);

#endif
