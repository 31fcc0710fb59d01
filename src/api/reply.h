// The reply to a request, whole or as server-sent events, made from its sequences' tokens.
// It drives no engine and knows no connection.
#ifndef HR_API_REPLY_H
#define HR_API_REPLY_H

#include "api/request.h"

typedef struct hr_api_progress hr_api_progress;

typedef struct {
    const hr_api_request *request;
    hr_buf output;  // for the caller to send and empty; without streaming, nothing until the end
    int unfinished; // choices; the reply is complete at 0
    int prompt_tokens, cached_tokens, completion_tokens;
    int64_t created;
    hr_api_progress *choices;
} hr_api_reply;

// The request must outlive the reply. Close it even after a failure.
bool hr_api_reply_open(hr_api_reply *reply, const hr_api_request *request, hr_error *err);
void hr_api_reply_close(hr_api_reply *reply);

// Call it after every step for each choice that has started, until it sets *finished. That may be
// before the sequence's own end, at a stop string.
bool hr_api_reply_update(hr_api_reply *reply, int choice, const hr_sequence *sequence,
                         bool *finished, hr_error *err);

typedef struct {
    const json_t *message; // as text/toolcall.h makes them
    const char *finish_reason;
    int prompt_tokens, completion_tokens;
} hr_api_finished_turn;

// The whole reply to a chat request of one choice, from a turn that was sampled elsewhere.
// False without memory.
bool hr_api_reply_whole(const hr_api_request *request, const hr_api_finished_turn *turn,
                        hr_buf *out);

// Appends the body of /models, or of one model. A context of 0 is left out.
void hr_api_append_models(hr_buf *out, const hr_api_model *model, int64_t created, bool as_list);

#endif
