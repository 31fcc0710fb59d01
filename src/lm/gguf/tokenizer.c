#include "lm/gguf/tokenizer.h"

#include "lm/gguf/tokenizer_names.h"

#include <stdlib.h>
#include <string.h>

// Deriving a token's merges takes the square of its length.
enum { LONGEST_PIECE = 1024 };

typedef struct {
    const json_t *metadata, *tokens;
    const hr_gguf_pre *pre; // NULL for SentencePiece
    size_t count;
    uint8_t *types;
    int named[HR_GGUF_NAMED_COUNT]; // -1 for none
    json_t *definition, *vocab, *added, *merges;
} reader;

static bool has_tokenizer(const json_t *metadata) {
    const char *model = hr_json_string_at(metadata, HR_GGUF_KEY("model"));
    return model && strcmp(model, "none") != 0 && strcmp(model, "no_vocab") != 0;
}

static bool read_pre(reader *self, hr_error *err) {
    const char *name = hr_json_string_at(self->metadata, HR_GGUF_KEY("pre"));
    if (!name)
        return hr_reject(err, "tokenizer.ggml.pre is missing, so the way to cut words is unknown; "
                              "use a newer GGUF file or the model's Hugging Face folder");
    for (size_t i = 0; i < HR_COUNT(hr_gguf_pres); i++)
        if (strcmp(name, hr_gguf_pres[i].name) == 0) {
            self->pre = &hr_gguf_pres[i];
            return true;
        }
    hr_buf known = {0};
    for (size_t i = 0; i < HR_COUNT(hr_gguf_pres); i++)
        hr_buf_printf(&known, "%s%s", i ? ", " : "", hr_gguf_pres[i].name);
    hr_error_set(err, HR_BAD_INPUT,
                 "tokenizer.ggml.pre \"%s\" is not supported, only %s; use the model's Hugging "
                 "Face folder",
                 name, hr_buf_text(&known));
    hr_buf_free(&known);
    return false;
}

static bool read_kind(reader *self, hr_error *err) {
    if (!has_tokenizer(self->metadata))
        return hr_reject(err, "the file has no tokenizer, so it cannot read or write text; use a "
                              "GGUF file that has one");
    const char *model = hr_json_string_at(self->metadata, HR_GGUF_KEY("model"));
    if (strcmp(model, "gpt2") == 0)
        return read_pre(self, err);
    return strcmp(model, "llama") == 0 ||
           hr_reject(err, "tokenizer.ggml.model \"%s\" is not supported, only gpt2 and llama",
                     model);
}

// *array is NULL if the key is missing.
static bool read_numbers(const reader *self, const char *key, const json_t **array, hr_error *err) {
    *array = json_object_get(self->metadata, key);
    return !*array ||
           (json_array_size(*array) >= self->count && json_is_number(json_array_get(*array, 0))) ||
           hr_reject(err, "%s must hold a number for each of the %zu tokens", key, self->count);
}

static bool read_types(reader *self, hr_error *err) {
    self->tokens = json_object_get(self->metadata, HR_GGUF_KEY("tokens"));
    self->count = json_array_size(self->tokens);
    if (self->count == 0)
        return hr_reject(err, "tokenizer.ggml.tokens must be a list of strings");
    const json_t *types;
    if (!read_numbers(self, HR_GGUF_KEY("token_type"), &types, err))
        return false;
    self->types = calloc(self->count, 1);
    if (!self->types)
        return hr_no_memory(err);
    for (size_t id = 0; id < self->count; id++) {
        if (!json_is_string(json_array_get(self->tokens, id)))
            return hr_reject(err, "tokenizer.ggml.tokens must be a list of strings");
        json_int_t type = json_integer_value(json_array_get(types, id));
        self->types[id] = type > 0 && type <= HR_GGUF_TOKEN_BYTE ? type : HR_GGUF_TOKEN_NORMAL;
    }
    return true;
}

static const char *spelling_of(const reader *self, size_t id) {
    return json_string_value(json_array_get(self->tokens, id));
}

// A named token is special, whatever its type says.
static bool read_named(reader *self, json_t *config, hr_error *err) {
    for (size_t i = 0; i < HR_GGUF_NAMED_COUNT; i++) {
        const json_t *given = json_object_get(self->metadata, hr_gguf_named[i].key);
        json_int_t id = given       ? json_integer_value(given)
                        : self->pre ? -1
                                    : hr_gguf_named[i].sentencepiece_id;
        if (given && !json_is_integer(given))
            return hr_reject(err, "%s must be an integer", hr_gguf_named[i].key);
        // Some converters write -1 for none, and llama.cpp passes over any id that is too large.
        self->named[i] = id >= 0 && (size_t)id < self->count ? (int)id : -1;
        if (self->named[i] < 0)
            continue;
        self->types[id] = HR_GGUF_TOKEN_CONTROL;
        if (json_object_set_new(config, hr_gguf_named[i].name, json_string(spelling_of(self, id))))
            return hr_no_memory(err);
    }
    return true;
}

static bool add_token(reader *self, size_t id) {
    const json_t *token = json_array_get(self->tokens, id);
    const char *spelling = json_string_value(token);
    if (!*spelling || strlen(spelling) < json_string_length(token) ||
        json_object_get(self->vocab, spelling))
        self->types[id] = HR_GGUF_TOKEN_UNUSED;
    hr_gguf_token_type type = self->types[id];
    if (type == HR_GGUF_TOKEN_UNUSED)
        return true;
    if (json_object_set_new(self->vocab, spelling, json_integer((json_int_t)id)) != 0)
        return false;
    return type == HR_GGUF_TOKEN_NORMAL || type == HR_GGUF_TOKEN_BYTE ||
           json_array_append_new(self->added,
                                 json_pack("{sI ss sb sb sb sb sb}", "id", (json_int_t)id,
                                           "content", spelling, "single_word", false, "lstrip",
                                           false, "rstrip", false, "normalized", false, "special",
                                           type != HR_GGUF_TOKEN_USER_DEFINED)) == 0;
}

typedef struct {
    float score;
    uint32_t id, left_size;
} piece_merge;

// SentencePiece takes the leftmost pair among equal scores. Ranks cannot be equal, but preferring
// the longer left part comes to the same in a run of spaces, where such ties arise.
static int compare_merges(const void *a, const void *b) {
    const piece_merge *first = a, *second = b;
    if (first->score != second->score)
        return first->score > second->score ? -1 : 1;
    if (first->left_size != second->left_size)
        return first->left_size > second->left_size ? -1 : 1;
    return (first->id > second->id) - (first->id < second->id);
}

typedef struct {
    piece_merge *items;
    size_t count, capacity;
} merge_list;

// Any two tokens that spell a piece merge into it.
static bool add_splits(const reader *self, uint32_t id, float score, merge_list *list,
                       hr_error *err) {
    const char *piece = spelling_of(self, id);
    size_t size = strlen(piece);
    if (size > LONGEST_PIECE)
        return hr_reject(err, "token %u of tokenizer.ggml.tokens has %zu bytes; the limit is %d",
                         id, size, LONGEST_PIECE);
    for (size_t cut = 1; cut < size; cut++) {
        if ((piece[cut] & 0xc0) == 0x80 || !json_object_getn(self->vocab, piece, cut) ||
            !json_object_get(self->vocab, piece + cut))
            continue;
        if (!hr_grow(&list->items, &list->capacity, list->count + 1, sizeof *list->items))
            return hr_no_memory(err);
        list->items[list->count++] = (piece_merge){score, id, cut};
    }
    return true;
}

static bool derive_merges(reader *self, hr_error *err) {
    const json_t *scores;
    merge_list list = {0};
    bool ok = read_numbers(self, HR_GGUF_KEY("scores"), &scores, err);
    // Text has no spaces by the time it is merged, and must not merge into a special token.
    for (size_t id = 0; ok && id < self->count; id++)
        if ((self->types[id] == HR_GGUF_TOKEN_NORMAL ||
             self->types[id] == HR_GGUF_TOKEN_USER_DEFINED) &&
            !strchr(spelling_of(self, id), ' '))
            ok = add_splits(self, id, json_number_value(json_array_get(scores, id)), &list, err);
    if (ok && list.count)
        qsort(list.items, list.count, sizeof *list.items, compare_merges);
    for (size_t i = 0; ok && i < list.count; i++) {
        const char *piece = spelling_of(self, list.items[i].id);
        size_t cut = list.items[i].left_size;
        ok = json_array_append_new(self->merges, json_pack("s%++", piece, cut, " ", piece + cut)) ==
                 0 ||
             hr_no_memory(err);
    }
    free(list.items);
    return ok;
}

static bool copy_merges(reader *self, hr_error *err) {
    json_t *merges = json_object_get(self->metadata, HR_GGUF_KEY("merges"));
    if (!json_is_array(merges))
        return hr_reject(err, "tokenizer.ggml.merges must be a list of strings");
    return json_array_extend(self->merges, merges) == 0 || hr_no_memory(err);
}

static bool flag(const reader *self, const char *key, bool otherwise) {
    const json_t *value = json_object_get(self->metadata, key);
    return json_is_boolean(value) ? json_is_true(value) : otherwise;
}

static json_t *template_piece(const char *kind, const char *id) {
    return json_pack("{s{ss si}}", kind, "id", id, "type_id", 0);
}

static bool add_around(const reader *self, json_t *pieces, json_t *specials, int id) {
    if (id < 0)
        return true;
    const char *spelling = spelling_of(self, id);
    return json_array_append_new(pieces, template_piece("SpecialToken", spelling)) == 0 &&
           json_object_set_new(
               specials, spelling,
               json_pack("{ss s[i] s[s]}", "id", spelling, "ids", id, "tokens", spelling)) == 0;
}

static bool add_post_processor(const reader *self) {
    bool bos = flag(self, HR_GGUF_KEY("add_bos_token"), !self->pre || self->pre->add_bos);
    bool eos = flag(self, HR_GGUF_KEY("add_eos_token"), false);
    json_t *single = json_array(), *specials = json_object();
    json_t *processor = json_pack("{ss so s[oo] so}", "type", "TemplateProcessing", "single",
                                  single, "pair", template_piece("Sequence", "A"),
                                  template_piece("Sequence", "B"), "special_tokens", specials);
    return json_object_set_new(self->definition, "post_processor", processor) == 0 &&
           add_around(self, single, specials, bos ? self->named[HR_GGUF_BOS] : -1) &&
           json_array_append_new(single, template_piece("Sequence", "A")) == 0 &&
           add_around(self, single, specials, eos ? self->named[HR_GGUF_EOS] : -1);
}

static bool start_definition(reader *self, const json_t *config) {
    const hr_gguf_pre *pre = self->pre;
    self->definition = json_pack(
        "{ss s[] s{ss s{} s[] sb sb sb sO*}}", "version", "1.0", "added_tokens", "model", "type",
        "BPE", "vocab", "merges", "ignore_merges", pre && pre->ignore_merges, "byte_fallback", !pre,
        "fuse_unk", !pre, "unk_token", pre ? NULL : json_object_get(config, "unk_token"));
    const json_t *model = json_object_get(self->definition, "model");
    self->added = json_object_get(self->definition, "added_tokens");
    self->vocab = json_object_get(model, "vocab");
    self->merges = json_object_get(model, "merges");
    json_t *parts = pre ? hr_parts_byte_level(pre->style)
                        : hr_parts_replace(flag(self, HR_GGUF_KEY("add_space_prefix"), true));
    bool ok = json_object_update_new(self->definition, parts) == 0 && add_post_processor(self);
    for (size_t id = 0; ok && id < self->count; id++)
        ok = add_token(self, id);
    return ok;
}

static json_t *start_config(const json_t *metadata) {
    json_t *usual = json_object_get(metadata, "tokenizer.chat_template");
    json_t *with_tools = json_object_get(metadata, "tokenizer.chat_template.tool_use");
    json_t *templates = with_tools ? json_pack("{sO* sO}", "default", usual, "tool_use", with_tools)
                                   : json_incref(usual);
    return json_pack("{ss so*}", "tokenizer_class", "PreTrainedTokenizerFast", "chat_template",
                     templates);
}

bool hr_gguf_read_tokenizer(const json_t *metadata, json_t **tokenizer, json_t **config,
                            hr_error *err) {
    reader self = {.metadata = metadata};
    *config = start_config(metadata);
    bool ok = (*config || hr_no_memory(err)) && read_kind(&self, err) && read_types(&self, err) &&
              read_named(&self, *config, err) &&
              (start_definition(&self, *config) || hr_no_memory(err)) &&
              (self.pre ? copy_merges(&self, err) : derive_merges(&self, err));
    free(self.types);
    *tokenizer = self.definition;
    if (!ok) {
        json_decref(*tokenizer);
        json_decref(*config);
        *tokenizer = *config = NULL;
    }
    return ok;
}
