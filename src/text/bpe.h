// Byte-pair encoding of one word: the "model" of a tokenizer.json. Start from {0}.
#ifndef HR_TEXT_BPE_H
#define HR_TEXT_BPE_H

#include "text/added.h"

typedef struct {
    int32_t left, right, merged;
    uint32_t rank; // from 1; 0 in a free slot
} hr_bpe_merge;

typedef struct {
    hr_vocab vocab;
    bool byte_level;       // a word starts as bytes, not as characters
    int32_t byte_ids[256]; // of those bytes, or of the fallback for characters; -1 if there is none
    int32_t unknown;       // stands for what has no token; -1 drops it
    bool fuse_unknown, ignore_merges;
    hr_bpe_merge *merges;
    size_t merge_mask;
    hr_arena table;
} hr_bpe;

// Reads the vocabulary and the merges. Free it after a failure too.
bool hr_bpe_init(hr_bpe *bpe, const json_t *model, hr_error *err);
// Or, after the vocabulary: room for `count` merges, and then each of them.
bool hr_bpe_reserve(hr_bpe *bpe, size_t count, hr_error *err);
void hr_bpe_add(hr_bpe *bpe, hr_bpe_merge merge);
// Reads the rest of the model.
bool hr_bpe_read_options(hr_bpe *bpe, const json_t *model, bool byte_level, hr_error *err);
void hr_bpe_free(hr_bpe *bpe);

// One thread's working memory, kept from word to word. Start from {0}.
typedef struct {
    struct hr_bpe_symbol *symbols;
    struct hr_bpe_candidate *heap;
    size_t symbol_capacity, heap_capacity, heap_size;
    hr_buf spelling;
    const hr_added *barred; // if set, no merge makes one of its special tokens
} hr_bpe_scratch;

void hr_bpe_scratch_free(hr_bpe_scratch *scratch);

// Appends the tokens of a word, which may be a whole text, in O(size log size).
// Lack of memory sets out->failed.
void hr_bpe_encode(const hr_bpe *bpe, const char *word, size_t size, hr_bpe_scratch *scratch,
                   hr_tokens *out);

#endif
