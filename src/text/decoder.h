// Turns a token's spelling back into bytes, where the vocabulary is not byte-level:
// the "decoder" of a tokenizer.json. Start from {0}.
#ifndef HR_TEXT_DECODER_H
#define HR_TEXT_DECODER_H

#include "text/parts.h"

typedef struct {
    bool byte_level; // then there is nothing else
    hr_replacement replacement;
    bool bare_first;    // a text's first token loses its space marks
    bool byte_fallback; // <0x41> stands for a byte
    bool fused;
    size_t leading_spaces; // how many a text loses at most
} hr_decoder;

// Points into `part`, which must outlive it. `byte_level` is what the pre-tokenizer is.
bool hr_decoder_init(hr_decoder *decoder, const json_t *part, bool byte_level, hr_error *err);

// `first` is for the token that starts a text.
void hr_decoder_append(const hr_decoder *decoder, hr_buf *out, const char *spelling, size_t size,
                       bool first);
// Removes the spaces that the tokenizer put before the text at `start`.
void hr_decoder_strip(const hr_decoder *decoder, hr_buf *out, size_t start);

// The byte that a spelling like <0x41> stands for, or -1.
int hr_fallback_byte(const char *spelling, size_t size);

#endif
