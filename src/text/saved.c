// The saved form of a tokenizer: a header, then the parts and added tokens as JSON, the spellings,
// the tokens and the merges. Numbers are little-endian. The last three are in the order of their
// hash tables, so that filling those again runs through memory once.
#include "base/utf8.h"
#include "text/tokenizer_state.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum { VERSION = 1 };

static const char magic[4] = {'H', 'R', 'T', 'K'};

typedef struct {
    char magic[4];
    uint32_t version, recipe_bytes, text_bytes, token_count, merge_count;
} saved_header;

typedef struct {
    int32_t id;
    uint32_t size; // of its spelling, which follows that of the token before
} saved_token;

_Static_assert(sizeof(hr_bpe_merge) == 16, "a change of the merges needs a new VERSION");

// Flags that are not set are left out, but for "normalized", whose default varies.
static json_t *added_entry(const hr_added_token *token) {
    return json_pack(
        "{sb so* so* so* so*}", "normalized", token->normalized, "special",
        token->special ? json_true() : NULL, "single_word", token->single_word ? json_true() : NULL,
        "lstrip", token->lstrip ? json_true() : NULL, "rstrip", token->rstrip ? json_true() : NULL);
}

// NULL if memory ran out.
static json_t *make_recipe(const hr_tokenizer *tokenizer) {
    json_t *recipe = json_deep_copy(tokenizer->parts), *added = json_object();
    bool ok = json_object_set_new(recipe, "added_tokens", added) == 0;
    for (size_t i = 0; ok && i < tokenizer->added.count; i++) {
        const hr_added_token *token = &tokenizer->added.tokens[i];
        ok = json_object_set_new(added, token->content.data, added_entry(token)) == 0;
    }
    if (ok)
        return recipe;
    json_decref(recipe);
    return NULL;
}

static void append_recipe(const hr_tokenizer *tokenizer, hr_buf *out) {
    json_t *recipe = make_recipe(tokenizer);
    if (recipe)
        hr_json_append(out, recipe);
    out->failed |= !recipe;
    json_decref(recipe);
}

// A sum, as the order within a hash table depends on how it was filled.
bool hr_tokenizer_fingerprint(const hr_tokenizer *tokenizer, uint64_t *fingerprint) {
    const hr_bpe *bpe = &tokenizer->bpe;
    json_t *recipe = make_recipe(tokenizer);
    char *text = json_dumps(recipe, JSON_SORT_KEYS | JSON_COMPACT);
    json_decref(recipe);
    if (!text)
        return false;
    *fingerprint = XXH3_64bits(text, strlen(text));
    free(text);
    for (size_t i = 0; i <= bpe->vocab.slot_mask; i++) {
        hr_vocab_slot slot = bpe->vocab.slots[i];
        if (slot.spelling.size)
            *fingerprint += XXH3_64bits_withSeed(bpe->vocab.text.data + slot.spelling.start,
                                                 slot.spelling.size, (uint64_t)slot.id);
    }
    for (size_t i = 0; i <= bpe->merge_mask; i++)
        if (bpe->merges[i].rank)
            *fingerprint += XXH3_64bits(&bpe->merges[i], sizeof(hr_bpe_merge));
    return true;
}

static void append_vocab(const hr_vocab *vocab, saved_header *header, hr_buf *out) {
    hr_buf tokens = {0};
    for (size_t i = 0; i <= vocab->slot_mask; i++) {
        hr_spelling spelling = vocab->slots[i].spelling;
        if (spelling.size == 0)
            continue;
        hr_buf_append(out, vocab->text.data + spelling.start, spelling.size);
        hr_buf_append(&tokens, &(saved_token){vocab->slots[i].id, spelling.size},
                      sizeof(saved_token));
        header->text_bytes += spelling.size;
        header->token_count++;
    }
    hr_buf_append(out, tokens.data, tokens.size);
    out->failed |= tokens.failed;
    hr_buf_free(&tokens);
}

void hr_tokenizer_save(const hr_tokenizer *tokenizer, hr_buf *out) {
    const hr_bpe *bpe = &tokenizer->bpe;
    saved_header header = {.version = VERSION};
    memcpy(header.magic, magic, sizeof magic);
    size_t start = out->size;
    hr_buf_append(out, &header, sizeof header);
    append_recipe(tokenizer, out);
    header.recipe_bytes = out->size - start - sizeof header;
    append_vocab(&bpe->vocab, &header, out);
    for (size_t i = 0; i <= bpe->merge_mask; i++)
        if (bpe->merges[i].rank) {
            hr_buf_append(out, &bpe->merges[i], sizeof(hr_bpe_merge));
            header.merge_count++;
        }
    if (!out->failed)
        memcpy(out->data + start, &header, sizeof header);
}

static bool read_header(saved_header *header, const void *saved, size_t size, hr_error *err) {
    if (size < sizeof *header || memcmp(saved, magic, sizeof magic) != 0)
        return hr_reject(err, "its header is missing");
    memcpy(header, saved, sizeof *header);
    if (header->version != VERSION)
        return hr_reject(err, "it has version %u, and this program reads version %d",
                         header->version, VERSION);
    uint64_t expected = (uint64_t)sizeof *header + header->recipe_bytes + header->text_bytes +
                        (uint64_t)header->token_count * sizeof(saved_token) +
                        (uint64_t)header->merge_count * sizeof(hr_bpe_merge);
    return expected == size || hr_reject(err, "it has %zu bytes, and its header says %llu", size,
                                         (unsigned long long)expected);
}

static bool read_vocab(hr_vocab *vocab, const saved_header *header, const char *text,
                       const char *tokens, hr_error *err) {
    if (hr_utf8_valid_prefix(text, header->text_bytes) < header->text_bytes ||
        memchr(text, '\0', header->text_bytes))
        return hr_reject(err, "its tokens are not text");
    hr_buf_append(&vocab->text, text, header->text_bytes);
    if (!hr_buf_check(&vocab->text, err) || !hr_vocab_reserve(vocab, header->token_count, err))
        return false;
    uint32_t start = 0;
    for (size_t i = 0; i < header->token_count; i++) {
        saved_token token;
        memcpy(&token, tokens + i * sizeof token, sizeof token);
        if (token.id < 0 || token.id >= HR_VOCAB_MAX_SIZE || token.size == 0 ||
            token.size > header->text_bytes - start ||
            (vocab->text.data[start + token.size] & 0xc0) == 0x80)
            return hr_reject(err, "token %zu is damaged", i);
        if (!hr_vocab_add(vocab, (hr_vocab_slot){{start, token.size}, token.id}))
            return hr_no_memory(err);
        start += token.size;
    }
    return true;
}

static bool read_merges(hr_bpe *bpe, size_t count, const char *merges, hr_error *err) {
    if (!hr_bpe_reserve(bpe, count, err))
        return false;
    uint32_t size = bpe->vocab.size;
    for (size_t i = 0; i < count; i++) {
        hr_bpe_merge merge;
        memcpy(&merge, merges + i * sizeof merge, sizeof merge);
        if ((uint32_t)merge.left >= size || (uint32_t)merge.right >= size ||
            (uint32_t)merge.merged >= size || merge.rank == 0)
            return hr_reject(err, "merge %zu is damaged", i);
        hr_bpe_add(bpe, merge);
    }
    return true;
}

static bool read_saved(hr_tokenizer *tokenizer, const char *saved, size_t size, hr_error *err) {
    saved_header header;
    if (!read_header(&header, saved, size, err))
        return false;
    const char *json = saved + sizeof header, *text = json + header.recipe_bytes;
    const char *tokens = text + header.text_bytes;
    const char *merges = tokens + header.token_count * sizeof(saved_token);
    json_t *recipe = NULL;
    bool ok = hr_json_parse(json, header.recipe_bytes, &recipe, err) &&
              read_vocab(&tokenizer->bpe.vocab, &header, text, tokens, err) &&
              read_merges(&tokenizer->bpe, header.merge_count, merges, err) &&
              hr_tokenizer_read_parts(tokenizer, recipe, err);
    json_decref(recipe);
    return ok;
}

bool hr_tokenizer_open_saved(hr_tokenizer **out, const void *saved, size_t size, hr_error *err) {
    *out = calloc(1, sizeof **out);
    if (!*out)
        return hr_no_memory(err);
    if (read_saved(*out, saved, size, err))
        return true;
    hr_tokenizer_close(*out);
    *out = NULL;
    if (err->status == HR_BAD_INPUT)
        return hr_reject(err, "the saved tokenizer: %s; convert the model again", err->message);
    return false;
}
