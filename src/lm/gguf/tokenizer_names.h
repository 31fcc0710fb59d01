// What llama.cpp's names and numbers for tokenizers mean.
#ifndef HR_LM_GGUF_TOKENIZER_NAMES_H
#define HR_LM_GGUF_TOKENIZER_NAMES_H

#include "text/parts.h"

#define HR_GGUF_KEY(name) "tokenizer.ggml." name

typedef enum {
    HR_GGUF_TOKEN_NORMAL = 1,
    HR_GGUF_TOKEN_UNKNOWN,
    HR_GGUF_TOKEN_CONTROL,      // an added token that is special
    HR_GGUF_TOKEN_USER_DEFINED, // one that is not
    HR_GGUF_TOKEN_UNUSED,
    HR_GGUF_TOKEN_BYTE,
} hr_gguf_token_type;

// A value of tokenizer.ggml.pre. Export writes the first that fits.
typedef struct {
    const char *name;
    hr_byte_level_style style;
    bool ignore_merges, add_bos;
} hr_gguf_pre;

static const hr_gguf_pre hr_gguf_pres[] = {
    {"gpt-2", {0}, false, false},
    {"smollm", {.digits = true}, false, false},
    {"refact", {.digits = true}, false, false}, // Granite 3
    {"starcoder", {.digits = true}, false, false},
    {"llama-bpe", {.pattern = hr_llama3_pattern}, true, true},
    {"llama3", {.pattern = hr_llama3_pattern}, true, true},
    {"llama-v3", {.pattern = hr_llama3_pattern}, true, true},
    {"dbrx", {.pattern = hr_llama3_pattern}, false, false}, // Granite 4
    {"smaug-bpe", {.pattern = hr_llama3_pattern}, false, false},
    {"qwen2", {.pattern = hr_qwen2_pattern, .nfc = true}, false, false},
    {"deepseek-r1-qwen", {.pattern = hr_qwen2_pattern, .nfc = true}, false, false},
};

enum { HR_GGUF_BOS, HR_GGUF_EOS, HR_GGUF_UNK, HR_GGUF_PAD, HR_GGUF_EOT, HR_GGUF_NAMED_COUNT };

static const struct {
    const char *name, *key;
    int sentencepiece_id; // without the key
} hr_gguf_named[HR_GGUF_NAMED_COUNT] = {
    {"bos_token", HR_GGUF_KEY("bos_token_id"), 1},
    {"eos_token", HR_GGUF_KEY("eos_token_id"), 2},
    {"unk_token", HR_GGUF_KEY("unknown_token_id"), 0},
    {"pad_token", HR_GGUF_KEY("padding_token_id"), -1},
    {"eot_token", HR_GGUF_KEY("eot_token_id"), -1},
};

#endif
