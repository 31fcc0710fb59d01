// An open tokenizer, for the files that make up its code.
#ifndef HR_TEXT_TOKENIZER_STATE_H
#define HR_TEXT_TOKENIZER_STATE_H

#include "text/added.h"
#include "text/bpe.h"
#include "text/decoder.h"
#include "text/tokenizer.h"
#include "text/words.h"

struct hr_tokenizer {
    // The recipe without its vocabulary, merges and added tokens. The members below point into it.
    json_t *parts;
    hr_added added;
    hr_normalizer normalizer;
    hr_words words;
    hr_bpe bpe;
    hr_tokens before, after; // what the post-processor puts around a text
    hr_decoder decoder;
};

// Reads all of a recipe but its vocabulary and merges, which `bpe` must hold already.
bool hr_tokenizer_read_parts(hr_tokenizer *tokenizer, const json_t *recipe, hr_error *err);

#endif
