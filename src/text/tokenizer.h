// Byte-level and SentencePiece-style BPE, driven by a tokenizer.json.
// An open tokenizer never changes, so any number of threads may use it at once.
#ifndef HR_TEXT_TOKENIZER_H
#define HR_TEXT_TOKENIZER_H

#include "base/json.h"

typedef struct hr_tokenizer hr_tokenizer;

// From the parsed tokenizer.json and tokenizer_config.json (or NULL). Keeps neither.
bool hr_tokenizer_open(hr_tokenizer **out, const json_t *definition, const json_t *config,
                       hr_error *err);
// Appends a compact form that carries its version. Lack of memory sets out->failed.
void hr_tokenizer_save(const hr_tokenizer *tokenizer, hr_buf *out);
// From that form, many times faster than from JSON. The bytes need no alignment and are not kept.
// Damaged ones are refused or give another tokenizer, so store a checksum with them.
bool hr_tokenizer_open_saved(hr_tokenizer **out, const void *saved, size_t size, hr_error *err);
void hr_tokenizer_close(hr_tokenizer *tokenizer);

// Of its tokens, merges and rules, whichever form it was read from. False if memory ran out.
bool hr_tokenizer_fingerprint(const hr_tokenizer *tokenizer, uint64_t *fingerprint);
// A tokenizer.json that needs no config to tokenize the same way. The caller owns *definition.
bool hr_tokenizer_definition(const hr_tokenizer *tokenizer, json_t **definition, hr_error *err);

enum {
    // Adds what the post-processor puts around a text (BOS, EOS), as transformers does by default.
    HR_ENCODE_ADD_SPECIAL = 1,
    // A special token spelled in the text is encoded as ordinary text.
    HR_ENCODE_PLAIN = 2,
};

// Appends to `out`. The text must be valid UTF-8, and may hold NUL.
bool hr_tokenizer_encode(const hr_tokenizer *tokenizer, const char *text, size_t size,
                         unsigned flags, hr_tokens *out, hr_error *err);

enum {
    HR_DECODE_SKIP_SPECIAL = 1,
    // The ids start a text, so the space that a tokenizer like Llama 2's puts before each text is
    // dropped, as by transformers' decode. Without this flag every space is kept, and tokens
    // decoded one by one give the same bytes as together. In a stream, set it for the first only.
    HR_DECODE_START = 2,
};

// Appends the tokens' raw bytes, which need not be whole UTF-8 characters.
// An id outside the vocabulary adds nothing.
void hr_tokenizer_decode(const hr_tokenizer *tokenizer, const int32_t *ids, size_t count,
                         unsigned flags, hr_buf *out);

// What HR_ENCODE_ADD_SPECIAL puts before a text, and after it. Owned by the tokenizer.
const hr_tokens *hr_tokenizer_before(const hr_tokenizer *tokenizer);
const hr_tokens *hr_tokenizer_after(const hr_tokenizer *tokenizer);

// One more than the highest id.
int32_t hr_tokenizer_size(const hr_tokenizer *tokenizer);
// The id of the token that tokenizer.json spells `token`, or -1.
int32_t hr_tokenizer_find(const hr_tokenizer *tokenizer, const char *token);
bool hr_tokenizer_is_special(const hr_tokenizer *tokenizer, int32_t id);

#endif
