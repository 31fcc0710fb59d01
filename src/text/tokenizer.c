#include "text/tokenizer.h"

#include "text/guard.h"
#include "text/recipe.h"
#include "text/tokenizer_state.h"

#include <stdlib.h>
#include <string.h>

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

static bool read_post_processor(void *context, const json_t *part, hr_error *err) {
    hr_tokenizer *tokenizer = context;
    if (hr_part_is(part, "ByteLevel"))
        return true; // it only moves offsets
    if (!hr_part_is(part, "TemplateProcessing"))
        return hr_reject(err,
                         "the post_processor \"%s\" is not supported, only "
                         "TemplateProcessing and ByteLevel",
                         hr_part_type(part));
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

// NULL without memory.
static json_t *copy_members(const json_t *object, const char *const *keys) {
    json_t *copy = json_object();
    for (; copy && *keys; keys++) {
        const json_t *member = json_object_get(object, *keys);
        if (member && json_object_set_new(copy, *keys, json_deep_copy(member)) != 0) {
            json_decref(copy);
            return NULL;
        }
    }
    return copy;
}

bool hr_tokenizer_read_parts(hr_tokenizer *tokenizer, const json_t *recipe, hr_error *err) {
    static const char *const keys[] = {"normalizer", "pre_tokenizer", "post_processor", "decoder",
                                       NULL};
    static const char *const model_keys[] = {"unk_token", "fuse_unk", "byte_fallback",
                                             "ignore_merges", NULL};
    json_t *parts = tokenizer->parts = copy_members(recipe, keys);
    json_t *model = copy_members(json_object_get(recipe, "model"), model_keys);
    if (json_object_set_new(parts, "model", model) != 0)
        return hr_no_memory(err);
    hr_words *words = &tokenizer->words;
    return hr_normalizer_init(&tokenizer->normalizer, json_object_get(parts, "normalizer"), err) &&
           hr_words_init(words, json_object_get(parts, "pre_tokenizer"), err) &&
           hr_bpe_read_options(&tokenizer->bpe, model, words->byte_level, err) &&
           hr_added_init(&tokenizer->added, json_object_get(recipe, "added_tokens"),
                         &tokenizer->bpe.vocab, &tokenizer->normalizer, err) &&
           hr_part_each(json_object_get(parts, "post_processor"), "processors", read_post_processor,
                        tokenizer, err) &&
           hr_decoder_init(&tokenizer->decoder, json_object_get(parts, "decoder"),
                           words->byte_level, err);
}

bool hr_tokenizer_open(hr_tokenizer **out, const json_t *definition, const json_t *config,
                       hr_error *err) {
    json_t *recipe = NULL;
    *out = calloc(1, sizeof **out);
    if (!*out)
        return hr_no_memory(err);
    bool ok = hr_recipe_make(&recipe, definition, config, err) &&
              hr_bpe_init(&(*out)->bpe, json_object_get(recipe, "model"), err) &&
              hr_tokenizer_read_parts(*out, recipe, err);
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
    json_decref(tokenizer->parts);
    free(tokenizer);
}

const hr_added *hr_tokenizer_added(const hr_tokenizer *tokenizer) {
    return &tokenizer->added;
}

void hr_tokenizer_decode(const hr_tokenizer *tokenizer, const int32_t *ids, size_t count,
                         unsigned flags, hr_buf *out) {
    const hr_vocab *vocab = &tokenizer->bpe.vocab;
    const hr_decoder *decoder = &tokenizer->decoder;
    size_t start = out->size;
    bool first = flags & HR_DECODE_START;
    for (size_t i = 0; i < count; i++) {
        const hr_added_token *added = hr_added_by_id(&tokenizer->added, ids[i]);
        hr_spelling spelling = hr_vocab_spelling(vocab, ids[i]);
        if (added ? added->special && (flags & HR_DECODE_SKIP_SPECIAL) : spelling.size == 0)
            continue;
        if (spelling.size && decoder->byte_level)
            hr_vocab_append_bytes(vocab, ids[i], out);
        else if (added)
            hr_decoder_append(decoder, out, added->sought.data, added->sought.size, first);
        else
            hr_decoder_append(decoder, out, vocab->text.data + spelling.start, spelling.size,
                              first);
        first = false;
    }
    if (flags & HR_DECODE_START)
        hr_decoder_strip(decoder, out, start);
}

const hr_tokens *hr_tokenizer_before(const hr_tokenizer *tokenizer) {
    return &tokenizer->before;
}

const hr_tokens *hr_tokenizer_after(const hr_tokenizer *tokenizer) {
    return &tokenizer->after;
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
