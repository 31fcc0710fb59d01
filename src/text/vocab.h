// Token ids and their spellings in tokenizer.json, both ways. Start from {0}.
#ifndef HR_TEXT_VOCAB_H
#define HR_TEXT_VOCAB_H

#include "base/json.h"

typedef struct {
    uint32_t start, size;
} hr_spelling;

typedef struct {
    hr_buf text;
    hr_spelling *spellings; // by id
    int32_t size;           // one more than the highest id
    struct hr_vocab_slot *slots;
    size_t slot_mask;
} hr_vocab;

// From an object that maps spellings to ids. Free it after a failure too.
bool hr_vocab_init(hr_vocab *vocab, const json_t *ids, hr_error *err);
void hr_vocab_free(hr_vocab *vocab);

// -1 if there is none.
int32_t hr_vocab_find(const hr_vocab *vocab, const char *spelling, size_t size);

// Byte-level vocabularies spell each byte as one printable character: a space is U+0120.
void hr_vocab_spell_bytes(hr_buf *out, const char *bytes, size_t size);
// The reverse, for 0 <= id < size. A spelling outside that alphabet stands for itself.
void hr_vocab_append_bytes(const hr_vocab *vocab, int32_t id, hr_buf *out);

#endif
