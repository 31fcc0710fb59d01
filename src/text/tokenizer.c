// Text passes through: raw added tokens, the normalizer, normalized added tokens, words, BPE.
#include "text/tokenizer.h"

#include "base/utf8.h"
#include "text/bpe.h"
#include "text/guard.h"
#include "text/nfc.h"
#include "text/recipe.h"
#include "text/words.h"

#include <stdlib.h>
#include <string.h>

struct hr_tokenizer {
    hr_added added;
    bool nfc;
    hr_words words;
    hr_bpe bpe;
    hr_tokens before, after; // what the post-processor puts around a text
};

static bool is_absent(const json_t *part) {
    return !part || json_is_null(part);
}

static const char *type_of(const json_t *part) {
    const char *type = hr_json_string_at(part, "type");
    return type ? type : "";
}

static bool has_type(const json_t *part, const char *type) {
    return strcmp(type_of(part), type) == 0;
}

typedef bool part_reader(hr_tokenizer *tokenizer, const json_t *part, hr_error *err);

// Reads a part, or in turn each that a Sequence lists under `key`.
static bool read_each(hr_tokenizer *tokenizer, const json_t *part, const char *key,
                      part_reader *read, hr_error *err) {
    if (!has_type(part, "Sequence"))
        return is_absent(part) || read(tokenizer, part, err);
    const json_t *parts = json_object_get(part, key);
    for (size_t i = 0; i < json_array_size(parts); i++)
        if (!read_each(tokenizer, json_array_get(parts, i), key, read, err))
            return false;
    return true;
}

static bool read_normalizer(hr_tokenizer *tokenizer, const json_t *part, hr_error *err) {
    tokenizer->nfc = true;
    return has_type(part, "NFC") ||
           hr_reject(err, "the normalizer \"%s\" is not supported, only NFC", type_of(part));
}

static bool read_decoder(hr_tokenizer *tokenizer, const json_t *part, hr_error *err) {
    (void)tokenizer;
    return has_type(part, "ByteLevel") ||
           hr_reject(err, "the decoder \"%s\" is not supported, only ByteLevel", type_of(part));
}

static bool append_template_token(const hr_tokenizer *tokenizer, const json_t *part,
                                  const json_t *piece, hr_tokens *out, hr_error *err) {
    const char *name = hr_json_string_at(json_object_get(piece, "SpecialToken"), "id");
    const json_t *token = json_object_get(json_object_get(part, "special_tokens"), name);
    const json_t *ids = json_object_get(token, "ids");
    if (!json_is_array(ids))
        return hr_reject(err, "the post_processor has no ids for \"%s\"", name ? name : "");
    for (size_t i = 0; i < json_array_size(ids); i++) {
        json_int_t id = json_integer_value(json_array_get(ids, i));
        if (id < 0 || id >= hr_tokenizer_size(tokenizer))
            return hr_reject(err, "the post_processor gives \"%s\" the id %lld, which no token has",
                             name, (long long)id);
        hr_tokens_push(out, (int32_t)id);
    }
    return true;
}

static bool read_post_processor(hr_tokenizer *tokenizer, const json_t *part, hr_error *err) {
    if (has_type(part, "ByteLevel"))
        return true; // it only moves offsets
    if (!has_type(part, "TemplateProcessing"))
        return hr_reject(err,
                         "the post_processor \"%s\" is not supported, only "
                         "TemplateProcessing and ByteLevel",
                         type_of(part));
    if (tokenizer->before.count || tokenizer->after.count)
        return hr_reject(err, "a second TemplateProcessing is not supported");
    const json_t *pieces = json_object_get(part, "single");
    int texts = 0;
    for (size_t i = 0; i < json_array_size(pieces); i++) {
        const json_t *piece = json_array_get(pieces, i);
        if (json_object_get(piece, "Sequence"))
            texts++;
        else if (!append_template_token(tokenizer, part, piece,
                                        texts ? &tokenizer->after : &tokenizer->before, err))
            return false;
    }
    if (tokenizer->before.failed || tokenizer->after.failed)
        return hr_no_memory(err);
    return texts == 1 || hr_reject(err, "the post_processor's \"single\" must hold the text once");
}

static bool read_recipe(hr_tokenizer *tokenizer, const json_t *recipe, hr_error *err) {
    return hr_bpe_init(&tokenizer->bpe, json_object_get(recipe, "model"), err) &&
           read_each(tokenizer, json_object_get(recipe, "normalizer"), "normalizers",
                     read_normalizer, err) &&
           hr_words_init(&tokenizer->words, json_object_get(recipe, "pre_tokenizer"), err) &&
           hr_added_init(&tokenizer->added, json_object_get(recipe, "added_tokens"),
                         &tokenizer->bpe.vocab, tokenizer->nfc, err) &&
           read_each(tokenizer, json_object_get(recipe, "post_processor"), "processors",
                     read_post_processor, err) &&
           read_each(tokenizer, json_object_get(recipe, "decoder"), "decoders", read_decoder, err);
}

bool hr_tokenizer_open(hr_tokenizer **out, const json_t *definition, const json_t *config,
                       hr_error *err) {
    json_t *recipe = NULL;
    *out = calloc(1, sizeof **out);
    if (!*out)
        return hr_no_memory(err);
    bool ok = hr_recipe_make(&recipe, definition, config, err) && read_recipe(*out, recipe, err);
    json_decref(recipe);
    if (ok)
        return true;
    hr_tokenizer_close(*out);
    *out = NULL;
    return hr_fail_in(err, "tokenizer.json");
}

void hr_tokenizer_close(hr_tokenizer *tokenizer) {
    if (!tokenizer)
        return;
    hr_added_free(&tokenizer->added);
    hr_words_free(&tokenizer->words);
    hr_bpe_free(&tokenizer->bpe);
    hr_tokens_free(&tokenizer->before);
    hr_tokens_free(&tokenizer->after);
    free(tokenizer);
}

// The state of one call.
typedef struct {
    const hr_tokenizer *tokenizer;
    bool plain;
    hr_tokens *out;
    hr_buf normalized, unguarded;
    hr_word_sink sink;
    hr_bpe_scratch bpe;
} encoder;

typedef bool stretch_encoder(encoder *state, const char *text, size_t size, hr_error *err);

static void encode_word(void *context, const char *word, size_t size) {
    encoder *state = context;
    hr_bpe_encode(&state->tokenizer->bpe, word, size, &state->bpe, state->out);
}

static bool encode_words(encoder *state, const char *text, size_t size, hr_error *err) {
    if (memchr(text, HR_GUARD_BYTE, size)) {
        hr_buf_truncate(&state->unguarded, 0);
        hr_guard_strip(&state->unguarded, text, size);
        if (!hr_buf_check(&state->unguarded, err))
            return false;
        text = state->unguarded.data;
        size = state->unguarded.size;
    }
    return hr_words_split(&state->tokenizer->words, text, size, &state->sink, err);
}

// Appends the added tokens, and has `encode_rest` append what lies between them.
static bool encode_added(encoder *state, const char *text, size_t size, bool normalized,
                         stretch_encoder *encode_rest, hr_error *err) {
    hr_added_search search = {
        .text = text, .size = size, .normalized = normalized, .plain = state->plain};
    for (size_t done = 0;; done = search.end) {
        const hr_added_token *token = hr_added_next(&state->tokenizer->added, &search);
        size_t end = token ? search.start : size;
        if (done < end && !encode_rest(state, text + done, end - done, err))
            return false;
        if (!token)
            return true;
        hr_tokens_push(state->out, token->id);
    }
}

static bool encode_normalized(encoder *state, const char *text, size_t size, hr_error *err) {
    if (state->tokenizer->nfc) {
        hr_buf_truncate(&state->normalized, 0);
        hr_nfc_append(&state->normalized, text, size);
        if (!hr_buf_check(&state->normalized, err))
            return false;
        text = state->normalized.data;
        size = state->normalized.size;
    }
    return encode_added(state, text, size, true, encode_words, err);
}

static bool encode(const hr_tokenizer *tokenizer, const char *text, size_t size, unsigned flags,
                   hr_tokens *out, hr_error *err) {
    encoder state = {.tokenizer = tokenizer, .plain = flags & HR_ENCODE_PLAIN, .out = out};
    state.sink = (hr_word_sink){.take = encode_word, .context = &state};
    if (flags & HR_ENCODE_ADD_SPECIAL)
        hr_tokens_append(out, tokenizer->before.ids, tokenizer->before.count);
    bool ok = encode_added(&state, text, size, false, encode_normalized, err);
    if (flags & HR_ENCODE_ADD_SPECIAL)
        hr_tokens_append(out, tokenizer->after.ids, tokenizer->after.count);
    hr_buf_free(&state.normalized);
    hr_buf_free(&state.unguarded);
    hr_word_sink_free(&state.sink);
    hr_bpe_scratch_free(&state.bpe);
    return ok && (!out->failed || hr_no_memory(err));
}

bool hr_tokenizer_encode(const hr_tokenizer *tokenizer, const char *text, size_t size,
                         unsigned flags, hr_tokens *out, hr_error *err) {
    size_t valid = hr_utf8_valid_prefix(text, size);
    if (valid < size)
        return hr_reject(err, "the text is not UTF-8 at byte %zu (0x%02x); convert it to UTF-8",
                         valid, (unsigned char)text[valid]);
    return encode(tokenizer, text, size, flags, out, err);
}

bool hr_tokenizer_encode_guarded(const hr_tokenizer *tokenizer, const char *text, size_t size,
                                 hr_tokens *out, hr_error *err) {
    return encode(tokenizer, text, size, 0, out, err);
}

const hr_added *hr_tokenizer_added(const hr_tokenizer *tokenizer) {
    return &tokenizer->added;
}

void hr_tokenizer_decode(const hr_tokenizer *tokenizer, const int32_t *ids, size_t count,
                         unsigned flags, hr_buf *out) {
    for (size_t i = 0; i < count; i++) {
        const hr_added_token *added = hr_added_by_id(&tokenizer->added, ids[i]);
        if (added && added->special && (flags & HR_DECODE_SKIP_SPECIAL))
            continue;
        if (ids[i] >= 0 && ids[i] < tokenizer->bpe.vocab.size)
            hr_vocab_append_bytes(&tokenizer->bpe.vocab, ids[i], out);
        else if (added)
            hr_buf_append(out, added->content.data, added->content.size);
    }
}

int32_t hr_tokenizer_size(const hr_tokenizer *tokenizer) {
    return tokenizer->added.size;
}

int32_t hr_tokenizer_find(const hr_tokenizer *tokenizer, const char *token) {
    const hr_added_token *added = hr_added_by_content(&tokenizer->added, token);
    return added ? added->id : hr_vocab_find(&tokenizer->bpe.vocab, token, strlen(token));
}

bool hr_tokenizer_is_special(const hr_tokenizer *tokenizer, int32_t id) {
    const hr_added_token *added = hr_added_by_id(&tokenizer->added, id);
    return added && added->special;
}
