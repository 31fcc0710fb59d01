// Token ids and their spellings in tokenizer.json, both ways. Start from {0}.
#ifndef HR_TEXT_VOCAB_H
#define HR_TEXT_VOCAB_H

#include "base/json.h"
#include "base/memory.h"

enum { HR_VOCAB_MAX_SIZE = 1 << 24 };

typedef struct {
    uint32_t start, size;
} hr_spelling;

typedef struct {
    hr_spelling spelling; // empty in a free slot
    int32_t id;
} hr_vocab_slot;

typedef struct {
    hr_buf text;
    hr_spelling *spellings; // by id
    int32_t size;           // one more than the highest id
    hr_vocab_slot *slots;
    size_t slot_mask, spelling_capacity;
    hr_arena table;
} hr_vocab;

// From an object that maps spellings to ids. Free it after a failure too.
bool hr_vocab_init(hr_vocab *vocab, const json_t *ids, hr_error *err);
// Or in two steps: room for `count` tokens, and then each of them, whose spelling `text` must hold.
bool hr_vocab_reserve(hr_vocab *vocab, size_t count, hr_error *err);
bool hr_vocab_add(hr_vocab *vocab, hr_vocab_slot token);
void hr_vocab_free(hr_vocab *vocab);

// A zeroed hash table for `count` entries, or NULL. Huge pages make a large one much quicker to
// fill.
void *hr_table_make(hr_arena *arena, size_t count, size_t slot_size, size_t *mask, hr_error *err);

// -1 if there is none.
int32_t hr_vocab_find(const hr_vocab *vocab, const char *spelling, size_t size);
// Empty if no token has that id.
hr_spelling hr_vocab_spelling(const hr_vocab *vocab, int32_t id);

// Byte-level vocabularies spell each byte as one printable character: a space is U+0120.
void hr_vocab_spell_bytes(hr_buf *out, const char *bytes, size_t size);
// The reverse, for 0 <= id < size. A spelling outside that alphabet stands for itself.
void hr_vocab_append_bytes(const hr_vocab *vocab, int32_t id, hr_buf *out);

#endif
