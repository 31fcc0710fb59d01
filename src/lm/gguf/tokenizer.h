// The "tokenizer.*" keys of a GGUF file's metadata, to and from Hugging Face's form.
#ifndef HR_LM_GGUF_TOKENIZER_H
#define HR_LM_GGUF_TOKENIZER_H

#include "text/chat.h"

// Gives the two arguments of hr_chat_open, which the caller owns. A file without a tokenizer is
// refused, so call this only when one is needed. Errors do not name the file.
bool hr_gguf_read_tokenizer(const json_t *metadata, json_t **tokenizer, json_t **config,
                            hr_error *err);

// Adds the keys with which llama.cpp tokenizes as `chat` does, and the chat's template.
// The tokens are padded to `vocab_size`, the number of the embedding's rows.
// A tokenizer that llama.cpp has no equal for is refused.
bool hr_gguf_write_tokenizer(json_t *metadata, const hr_chat *chat, int vocab_size, hr_error *err);

#endif
