// Text passes through: raw added tokens, the normalizer, normalized added tokens, words, BPE.
#include "base/utf8.h"
#include "text/guard.h"
#include "text/tokenizer_state.h"

#include <string.h>

// The state of one call.
typedef struct {
    const hr_tokenizer *tokenizer;
    bool plain;
    hr_tokens *out;
    hr_buf normalized, unguarded;
    hr_word_sink sink;
    hr_bpe_scratch bpe;
} encoder;

typedef bool stretch_encoder(encoder *state, const char *text, size_t size, hr_place place,
                             hr_error *err);

static void encode_word(void *context, const char *word, size_t size) {
    encoder *state = context;
    hr_bpe_encode(&state->tokenizer->bpe, word, size, &state->bpe, state->out);
}

static bool encode_words(encoder *state, const char *text, size_t size, hr_place place,
                         hr_error *err) {
    bool guarded = memchr(text, HR_GUARD_BYTE, size);
    // Where text is not cut into words, merges could spell the token that the guard keeps as text.
    state->bpe.barred = guarded ? &state->tokenizer->added : NULL;
    if (guarded) {
        hr_buf_truncate(&state->unguarded, 0);
        hr_guard_strip(&state->unguarded, text, size);
        if (!hr_buf_check(&state->unguarded, err))
            return false;
        text = state->unguarded.data;
        size = state->unguarded.size;
    }
    return hr_words_split(&state->tokenizer->words, text, size, place, &state->sink, err);
}

// Appends the added tokens, and has `encode_rest` append what lies between them.
static bool encode_added(encoder *state, const char *text, size_t size, hr_place place,
                         bool normalized, stretch_encoder *encode_rest, hr_error *err) {
    hr_added_search search = {
        .text = text, .size = size, .normalized = normalized, .plain = state->plain};
    for (size_t done = 0;; done = search.end) {
        const hr_added_token *token = hr_added_next(&state->tokenizer->added, &search);
        size_t end = token ? search.start : size;
        if (done < end && !encode_rest(state, text + done, end - done, place, err))
            return false;
        if (!token)
            return true;
        hr_tokens_push(state->out, token->id);
        place = HR_PLACE_LATER;
    }
}

static bool encode_normalized(encoder *state, const char *text, size_t size, hr_place place,
                              hr_error *err) {
    const hr_normalizer *normalizer = &state->tokenizer->normalizer;
    if (normalizer->count) {
        hr_buf_truncate(&state->normalized, 0);
        hr_normalizer_append(normalizer, &state->normalized, text, size,
                             place == HR_PLACE_CONTINUED);
        if (!hr_buf_check(&state->normalized, err))
            return false;
        text = hr_buf_text(&state->normalized);
        size = state->normalized.size;
    }
    return encode_added(state, text, size, place, true, encode_words, err);
}

static bool encode(const hr_tokenizer *tokenizer, const char *text, size_t size, hr_place place,
                   unsigned flags, hr_tokens *out, hr_error *err) {
    encoder state = {.tokenizer = tokenizer, .plain = flags & HR_ENCODE_PLAIN, .out = out};
    state.sink = (hr_word_sink){.take = encode_word, .context = &state};
    if (flags & HR_ENCODE_ADD_SPECIAL)
        hr_tokens_append(out, tokenizer->before.ids, tokenizer->before.count);
    bool ok = encode_added(&state, text, size, place, false, encode_normalized, err);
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
    return encode(tokenizer, text, size, HR_PLACE_START, flags, out, err);
}

bool hr_tokenizer_encode_guarded(const hr_tokenizer *tokenizer, const char *text, size_t size,
                                 bool continues, hr_tokens *out, hr_error *err) {
    return encode(tokenizer, text, size, continues ? HR_PLACE_CONTINUED : HR_PLACE_START, 0, out,
                  err);
}
