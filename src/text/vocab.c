#include "text/vocab.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

static hr_vocab_slot *find_slot(const hr_vocab *vocab, const char *spelling, size_t size) {
    for (size_t at = XXH3_64bits(spelling, size);; at++) {
        hr_vocab_slot *slot = &vocab->slots[at & vocab->slot_mask];
        if (slot->spelling.size == 0 ||
            (slot->spelling.size == size &&
             memcmp(vocab->text.data + slot->spelling.start, spelling, size) == 0))
            return slot;
    }
}

void *hr_table_make(hr_arena *arena, size_t count, size_t slot_size, size_t *mask, hr_error *err) {
    size_t slot_count = 2;
    while (slot_count < 2 * count)
        slot_count *= 2;
    *mask = slot_count - 1;
    hr_arena_take(arena, slot_count, slot_size);
    return hr_arena_allocate(arena, err) ? hr_arena_take(arena, slot_count, slot_size) : NULL;
}

bool hr_vocab_reserve(hr_vocab *vocab, size_t count, hr_error *err) {
    vocab->slots =
        hr_table_make(&vocab->table, count, sizeof *vocab->slots, &vocab->slot_mask, err);
    return vocab->slots;
}

bool hr_vocab_add(hr_vocab *vocab, hr_vocab_slot token) {
    if (!hr_grow(&vocab->spellings, &vocab->spelling_capacity, (size_t)token.id + 1,
                 sizeof *vocab->spellings))
        return false;
    while (vocab->size <= token.id)
        vocab->spellings[vocab->size++] = (hr_spelling){0};
    vocab->spellings[token.id] = token.spelling;
    *find_slot(vocab, vocab->text.data + token.spelling.start, token.spelling.size) = token;
    return true;
}

bool hr_vocab_init(hr_vocab *vocab, const json_t *ids, hr_error *err) {
    if (json_object_size(ids) == 0)
        return hr_reject(err, "model.vocab must be an object that maps tokens to ids");
    if (!hr_vocab_reserve(vocab, json_object_size(ids), err))
        return false;
    const char *token;
    json_t *value;
    json_object_foreach((json_t *)ids, token, value) {
        json_int_t id = json_is_integer(value) ? json_integer_value(value) : -1;
        if (id < 0 || id >= HR_VOCAB_MAX_SIZE)
            return hr_reject(err, "model.vocab: the id of \"%s\" must be an integer from 0 to %d",
                             token, HR_VOCAB_MAX_SIZE - 1);
        hr_spelling spelling = {vocab->text.size, strlen(token)};
        hr_buf_append(&vocab->text, token, spelling.size);
        if (vocab->text.failed || vocab->text.size > UINT32_MAX ||
            !hr_vocab_add(vocab, (hr_vocab_slot){spelling, id}))
            return hr_no_memory(err);
    }
    return true;
}

void hr_vocab_free(hr_vocab *vocab) {
    hr_buf_free(&vocab->text);
    free(vocab->spellings);
    hr_arena_free(&vocab->table);
}

int32_t hr_vocab_find(const hr_vocab *vocab, const char *spelling, size_t size) {
    const hr_vocab_slot *slot = find_slot(vocab, spelling, size);
    return slot->spelling.size ? slot->id : -1;
}

hr_spelling hr_vocab_spelling(const hr_vocab *vocab, int32_t id) {
    return id >= 0 && id < vocab->size ? vocab->spellings[id] : (hr_spelling){0};
}

// Printable Latin-1 stands for itself. The other 68 bytes follow from U+0100, in order.
static int character_of(int byte) {
    if (byte <= 0x20)
        return 0x100 + byte;
    if (byte >= 0x7f && byte <= 0xa0)
        return 0x121 + byte - 0x7f;
    return byte == 0xad ? 0x143 : byte;
}

static int byte_of(int character) {
    if (character < 0x100)
        return character_of(character) == character ? character : -1;
    if (character <= 0x120)
        return character - 0x100;
    if (character < 0x143)
        return character - 0x121 + 0x7f;
    return character == 0x143 ? 0xad : -1;
}

void hr_vocab_spell_bytes(hr_buf *out, const char *bytes, size_t size) {
    char *next = hr_buf_extend(out, 2 * size);
    if (!next)
        return;
    for (size_t i = 0; i < size; i++) {
        int character = character_of((unsigned char)bytes[i]);
        if (character >= 0x80)
            *next++ = (char)(0xc0 | character >> 6);
        *next++ = (char)(character < 0x80 ? character : 0x80 | (character & 0x3f));
    }
    hr_buf_truncate(out, next - out->data);
}

void hr_vocab_append_bytes(const hr_vocab *vocab, int32_t id, hr_buf *out) {
    size_t size = vocab->spellings[id].size, start = out->size;
    const unsigned char *text = (unsigned char *)vocab->text.data + vocab->spellings[id].start;
    for (size_t at = 0; at < size;) {
        int character = text[at++];
        if (character >= 0xc0 && character < 0xe0)
            character = (character & 0x1f) << 6 | (text[at++] & 0x3f);
        else if (character >= 0x80)
            character = 0x800; // or above: outside the alphabet
        int byte = byte_of(character);
        if (byte < 0) {
            hr_buf_truncate(out, start);
            hr_buf_append(out, text, size);
            return;
        }
        hr_buf_putc(out, (char)byte);
    }
}
