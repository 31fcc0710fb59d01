// What requests are read against. It must outlive them, and any thread may read it.
#ifndef HR_API_MODEL_H
#define HR_API_MODEL_H

#include "text/chat.h"

typedef struct {
    const char *name;
    const hr_chat *chat;
    int vocab, context;
    size_t prompt_bytes; // a text with more cannot fit the context
    bool ignores_tools;  // whether the template does
} hr_api_model;

bool hr_api_model_init(hr_api_model *model, const char *name, const hr_chat *chat, int vocab,
                       int context, hr_error *err);

#endif
