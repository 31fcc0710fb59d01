// Byte-pair encoding of one word: the "model" of a tokenizer.json. Start from {0}.
#ifndef HR_TEXT_BPE_H
#define HR_TEXT_BPE_H

#include "text/vocab.h"

typedef struct {
    hr_vocab vocab;
    int32_t byte_ids[256]; // -1 for a byte that the vocabulary lacks
    int32_t unknown;       // stands for such a byte; -1 drops it
    bool fuse_unknown, ignore_merges;
    struct hr_bpe_merge *merges;
    size_t merge_mask;
} hr_bpe;

// Free it after a failure too.
bool hr_bpe_init(hr_bpe *bpe, const json_t *model, hr_error *err);
void hr_bpe_free(hr_bpe *bpe);

// One thread's working memory, kept from word to word. Start from {0}.
typedef struct {
    struct hr_bpe_symbol *symbols;
    struct hr_bpe_candidate *heap;
    size_t symbol_capacity, heap_capacity, heap_size;
    hr_buf spelling;
} hr_bpe_scratch;

void hr_bpe_scratch_free(hr_bpe_scratch *scratch);

// Appends the word's tokens, in O(size log size). Lack of memory sets out->failed.
void hr_bpe_encode(const hr_bpe *bpe, const char *word, size_t size, hr_bpe_scratch *scratch,
                   hr_tokens *out);

#endif
