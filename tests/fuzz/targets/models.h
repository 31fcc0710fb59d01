// What the targets for language models and tokenizers share.
#ifndef HR_TESTS_FUZZ_MODELS_H
#define HR_TESTS_FUZZ_MODELS_H

#include "fuzz/fuzz.h"
#include "lm/adapter.h"

// A tiny loaded model of that family, from a folder with safetensors and a tokenizer.
#define FUZZ_SEED_FOLDER "seed"
hr_model *fuzz_seed_model(const char *family, hr_type type);
// Appends the JSON of a safetensors file's header.
void fuzz_append_header(hr_buf *out, const char *path);
// A safetensors file with that header, whose data is filler.
void fuzz_write_safetensors(const char *path, fuzz_bytes header);

// Runs a few tokens through a loaded model, unless that needs much memory. `adapter` may be NULL.
void fuzz_forward(const hr_model *model, const hr_adapter *adapter);
// Loads and runs an open model unless it is large, and closes it.
void fuzz_use_model(hr_model *model);
// Encodes and decodes the text, also in a conversation, and closes the chat.
void fuzz_use_chat(hr_chat *chat, fuzz_bytes text);
// Opens the file as a model and as a tokenizer, and uses both.
void fuzz_use_model_file(const char *path, hr_type type);

#endif
