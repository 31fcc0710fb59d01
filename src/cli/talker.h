// What `serve` and `chat` share: a MODEL with its template and an engine, sized by flags.
#ifndef HR_CLI_TALKER_H
#define HR_CLI_TALKER_H

#include "cli/runtime.h"
#include "engine/engine.h"

#define HR_FLAG_CONTEXT                                                                            \
    { "context", "N", "tokens of prompt and reply (default: up to 8192; 2048 with --memory)" }
#define HR_FLAG_CHAT_TEMPLATE                                                                      \
    { "chat-template", "FILE", "a Jinja template to use in place of the model's" }

// Start from {0}.
typedef struct {
    hr_runtime runtime;
    hr_chat *chat;
    hr_engine_plan plan;
    hr_engine *engine;
    size_t bytes; // planned, with the weights and the caller's share
} hr_talker;

// `other_bytes` is what the caller will need besides. Close it even after a failure.
bool hr_talker_open(hr_talker *talker, const hr_args *args, int sequences, size_t other_bytes,
                    hr_error *err);
void hr_talker_close(hr_talker *talker);

#endif
