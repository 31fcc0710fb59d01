#include "base/log.h"
#include "lm/gguf/tokenizer.h"
#include "lm/gguf/tokenizer_names.h"
#include "text/decoder.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *spelling; // NULL for an id without a token
    hr_gguf_token_type type;
    size_t rank; // of the first merge that makes it, from 1
} token;

typedef struct {
    json_t *metadata;
    const hr_chat *chat;
    json_t *definition, *model;
    token *tokens;
    int count;
    bool sentencepiece;
    int32_t chat_start; // the first token of a chat, or -1 without a template
} writer;

static bool set(const writer *self, const char *key, json_t *value, hr_error *err) {
    return json_object_set_new(self->metadata, key, value) == 0 || hr_no_memory(err);
}

static bool is_set(const json_t *part, const char *key) {
    return json_is_true(json_object_get(part, key));
}

// The same line for parts that do the same, however a file words them.
static bool describe_part(void *context, const json_t *part, hr_error *err) {
    hr_buf *out = context;
    const char *behavior = hr_json_string_at(part, "behavior");
    const char *literal = hr_json_string_at(json_object_get(part, "pattern"), "String");
    // llama.cpp has no NFC, which changes little text. Gemma cuts at spaces that it has replaced.
    bool idle = hr_part_is(part, "NFC") || (behavior && literal && strcmp(literal, " ") == 0 &&
                                            strstr(hr_buf_text(out), "Replace"));
    if (idle)
        return true;
    hr_buf_puts(out, hr_part_type(part));
    static const char *const keys[] = {"pattern", "content", "prepend"};
    for (size_t i = 0; i < HR_COUNT(keys); i++)
        if (json_object_get(part, keys[i]))
            hr_json_append(out, json_object_get(part, keys[i]));
    // The known patterns match all of a text, so keeping only the matches keeps everything.
    if (behavior && strcmp(behavior, is_set(part, "invert") ? "Removed" : "Isolated") != 0)
        hr_buf_printf(out, " %s", behavior);
    if (hr_part_is(part, "Digits") && !is_set(part, "individual_digits"))
        hr_buf_puts(out, " in runs");
    if (hr_part_is(part, "ByteLevel"))
        hr_buf_printf(out, "%s%s", is_set(part, "add_prefix_space") ? " with a prefix" : "",
                      json_is_false(json_object_get(part, "use_regex")) ? " without a pattern"
                                                                        : "");
    if (hr_part_is(part, "Metaspace")) {
        const char *mark;
        hr_prefix_scheme scheme;
        if (!hr_metaspace_read(part, &mark, &scheme, err))
            return false;
        hr_buf_printf(out, " %s %d%s", mark, (int)scheme,
                      json_is_false(json_object_get(part, "split")) ? "" : " with split");
    }
    hr_buf_puts(out, "; ");
    return true;
}

static bool describe(const json_t *parts, hr_buf *out, hr_error *err) {
    return (parts || hr_no_memory(err)) &&
           hr_part_each(json_object_get(parts, "normalizer"), "normalizers", describe_part, out,
                        err) &&
           hr_part_each(json_object_get(parts, "pre_tokenizer"), "pretokenizers", describe_part,
                        out, err) &&
           hr_buf_check(out, err);
}

// Takes over `parts`. A failure counts as a difference.
static bool is_like(const hr_buf *description, json_t *parts) {
    hr_buf other = {0};
    hr_error ignored;
    bool same = describe(parts, &other, &ignored) &&
                strcmp(hr_buf_text(description), hr_buf_text(&other)) == 0;
    hr_buf_free(&other);
    json_decref(parts);
    return same;
}

// llama.cpp puts a space before every stretch between added tokens, or before none.
// False if it has nothing like the description.
static bool choose_space_prefix(const writer *self, const hr_buf *description, bool *prefix) {
    *prefix = is_like(description, hr_parts_replace(true));
    if (*prefix || is_like(description, hr_parts_replace(false)) ||
        is_like(description, hr_parts_metaspace(HR_PREFIX_NEVER)))
        return true;
    bool first = is_like(description, hr_parts_metaspace(HR_PREFIX_FIRST));
    if (!first && !is_like(description, hr_parts_metaspace(HR_PREFIX_ALWAYS)))
        return false;
    // A chat that opens with a special token never gets the space of the scheme "first".
    *prefix = !first || !hr_tokenizer_is_special(hr_chat_tokenizer(self->chat), self->chat_start);
    hr_log("warning: llama.cpp has no equal of this tokenizer's Metaspace; %s",
           *prefix ? "it may put one more space at the start of a text or after an added token"
                   : "chats get the same tokens, but a plain text lacks its leading space");
    return true;
}

static bool write_kind(writer *self, hr_error *err) {
    hr_buf description = {0};
    bool ok = describe(self->definition, &description, err), prefix = false;
    bool ignore_merges = is_set(self->model, "ignore_merges");
    const char *pre = NULL;
    for (size_t i = 0; ok && !pre && i < HR_COUNT(hr_gguf_pres); i++)
        if (hr_gguf_pres[i].ignore_merges == ignore_merges &&
            is_like(&description, hr_parts_byte_level(hr_gguf_pres[i].style)))
            pre = hr_gguf_pres[i].name;
    self->sentencepiece = ok && !pre && !ignore_merges && is_set(self->model, "byte_fallback") &&
                          choose_space_prefix(self, &description, &prefix);
    if (ok && !pre && !self->sentencepiece)
        ok = hr_reject(err,
                       "llama.cpp has no tokenizer like this one (%s%s), so export the model as a "
                       "Hugging Face folder",
                       hr_buf_text(&description), ignore_merges ? "BPE with ignore_merges" : "BPE");
    hr_buf_free(&description);
    return ok && set(self, HR_GGUF_KEY("model"), json_string(pre ? "gpt2" : "llama"), err) &&
           set(self, HR_GGUF_KEY("pre"), json_string(pre ? pre : "default"), err) &&
           set(self, HR_GGUF_KEY("add_space_prefix"), json_boolean(prefix), err);
}

static hr_gguf_token_type added_type(const writer *self, const json_t *entry, int32_t id) {
    if (is_set(entry, "special"))
        return self->sentencepiece && id == hr_chat_named_token(self->chat, "unk_token")
                   ? HR_GGUF_TOKEN_UNKNOWN
                   : HR_GGUF_TOKEN_CONTROL;
    // llama.cpp would print the marks in Gemma's runs of spaces as they are. Merges make these.
    return self->sentencepiece && strstr(hr_json_string_at(entry, "content"), HR_SPACE_MARK)
               ? HR_GGUF_TOKEN_NORMAL
               : HR_GGUF_TOKEN_USER_DEFINED;
}

static bool gather_tokens(writer *self, hr_error *err) {
    const char *spelling;
    json_t *value, *vocab = json_object_get(self->model, "vocab");
    json_object_foreach(vocab, spelling, value) {
        json_int_t id = json_integer_value(value);
        if (id >= self->count)
            return hr_reject(err,
                             "the token \"%s\" has the id %lld, and the model only %d embeddings; "
                             "use the tokenizer that belongs to the model",
                             spelling, (long long)id, self->count);
        bool byte = self->sentencepiece && hr_fallback_byte(spelling, strlen(spelling)) >= 0;
        self->tokens[id] = (token){spelling, byte ? HR_GGUF_TOKEN_BYTE : HR_GGUF_TOKEN_NORMAL, 0};
    }
    // Gemma 3 adds a token for images that its text models have no embedding for.
    const json_t *added = json_object_get(self->definition, "added_tokens");
    for (size_t i = 0; i < json_array_size(added); i++) {
        const json_t *entry = json_array_get(added, i);
        json_int_t id = json_integer_value(json_object_get(entry, "id"));
        if (id < self->count)
            self->tokens[id] =
                (token){hr_json_string_at(entry, "content"), added_type(self, entry, id), 0};
    }
    return true;
}

static json_t *join_merge(const json_t *pair, const char *between) {
    return json_pack("s++", json_string_value(json_array_get(pair, 0)), between,
                     json_string_value(json_array_get(pair, 1)));
}

static bool write_merges(const writer *self, hr_error *err) {
    const json_t *pairs = json_object_get(self->model, "merges");
    json_t *merges = json_array();
    bool ok = set(self, HR_GGUF_KEY("merges"), merges, err);
    for (size_t i = 0; ok && i < json_array_size(pairs); i++)
        ok = json_array_append_new(merges, join_merge(json_array_get(pairs, i), " ")) == 0 ||
             hr_no_memory(err);
    return ok;
}

// llama.cpp joins the pair that spells the token with the highest score.
static bool write_scores(const writer *self, hr_error *err) {
    const json_t *pairs = json_object_get(self->model, "merges");
    const json_t *vocab = json_object_get(self->model, "vocab");
    size_t last = json_array_size(pairs);
    for (size_t rank = last; rank > 0; rank--) {
        json_t *joined = join_merge(json_array_get(pairs, rank - 1), "");
        if (!joined)
            return hr_no_memory(err);
        const json_t *id = json_object_get(vocab, json_string_value(joined));
        if (id)
            self->tokens[json_integer_value(id)].rank = rank;
        json_decref(joined);
    }
    json_t *scores = json_array();
    bool ok = set(self, HR_GGUF_KEY("scores"), scores, err);
    for (int id = 0; ok && id < self->count; id++) {
        size_t rank = self->tokens[id].rank ? self->tokens[id].rank : last + 1;
        ok = json_array_append_new(scores, json_real(-(double)rank)) == 0 || hr_no_memory(err);
    }
    return ok;
}

static bool write_tokens(const writer *self, hr_error *err) {
    json_t *spellings = json_array();
    if (!set(self, HR_GGUF_KEY("tokens"), spellings, err))
        return false;
    json_t *types = json_array();
    bool ok = set(self, HR_GGUF_KEY("token_type"), types, err);
    for (int id = 0; ok && id < self->count; id++) {
        const token *item = &self->tokens[id];
        json_t *spelling =
            item->spelling ? json_string(item->spelling) : json_sprintf("[PAD%d]", id);
        int type = item->spelling ? item->type : HR_GGUF_TOKEN_UNUSED;
        ok = (json_array_append_new(spellings, spelling) == 0 &&
              json_array_append_new(types, json_integer(type)) == 0) ||
             hr_no_memory(err);
    }
    return ok;
}

// llama.cpp adds BOS and EOS to chats too, where transformers leaves them to the template.
static bool write_named(const writer *self, hr_error *err) {
    int32_t ids[HR_GGUF_NAMED_COUNT];
    for (size_t i = 0; i < HR_GGUF_NAMED_COUNT; i++)
        ids[i] = hr_chat_named_token(self->chat, hr_gguf_named[i].name);
    if (hr_chat_turn_end(self->chat) >= 0)
        ids[HR_GGUF_EOT] = hr_chat_turn_end(self->chat);
    if (ids[HR_GGUF_EOS] < 0)
        ids[HR_GGUF_EOS] = ids[HR_GGUF_EOT];
    const hr_tokens *before = hr_tokenizer_before(hr_chat_tokenizer(self->chat));
    const hr_tokens *after = hr_tokenizer_after(hr_chat_tokenizer(self->chat));
    if (before->count > 1 || after->count > 1)
        return hr_reject(err, "llama.cpp cannot put several tokens before or after a text as this "
                              "tokenizer does, so export the model as a Hugging Face folder");
    bool add_bos = before->count && (self->chat_start < 0 || self->chat_start == before->ids[0]);
    bool add_eos = after->count && self->chat_start < 0;
    if (add_bos)
        ids[HR_GGUF_BOS] = before->ids[0];
    if (add_eos)
        ids[HR_GGUF_EOS] = after->ids[0];
    for (size_t i = 0; i < HR_GGUF_NAMED_COUNT; i++)
        if (ids[i] >= 0 && ids[i] < self->count &&
            !set(self, hr_gguf_named[i].key, json_integer(ids[i]), err))
            return false;
    return set(self, HR_GGUF_KEY("add_bos_token"), json_boolean(add_bos), err) &&
           set(self, HR_GGUF_KEY("add_eos_token"), json_boolean(add_eos), err);
}

static bool write_templates(const writer *self, hr_error *err) {
    const char *usual = hr_chat_template_source(self->chat, false);
    const char *with_tools = hr_chat_template_source(self->chat, true);
    return (!usual || set(self, "tokenizer.chat_template", json_string(usual), err)) &&
           (!with_tools ||
            (set(self, "tokenizer.chat_template.tool_use", json_string(with_tools), err) &&
             set(self, "tokenizer.chat_templates", json_pack("[s]", "tool_use"), err)));
}

static int32_t find_chat_start(const hr_chat *chat) {
    json_t *messages = json_pack("[{ss ss}]", "role", "user", "content", "Hello");
    hr_tokens tokens = {0};
    hr_error ignored;
    bool ok =
        hr_chat_render(chat, messages, NULL, HR_CHAT_GENERATION_PROMPT, NULL, &tokens, &ignored);
    int32_t start = ok && tokens.count ? tokens.ids[0] : -1;
    hr_tokens_free(&tokens);
    json_decref(messages);
    return start;
}

bool hr_gguf_write_tokenizer(json_t *metadata, const hr_chat *chat, int vocab_size, hr_error *err) {
    writer self = {.metadata = metadata,
                   .chat = chat,
                   .count = vocab_size,
                   .chat_start = find_chat_start(chat)};
    if (!hr_tokenizer_definition(hr_chat_tokenizer(chat), &self.definition, err))
        return false;
    self.model = json_object_get(self.definition, "model");
    self.tokens = calloc(vocab_size, sizeof *self.tokens);
    bool ok = (self.tokens || hr_no_memory(err)) && write_kind(&self, err) &&
              gather_tokens(&self, err) && write_tokens(&self, err) &&
              (self.sentencepiece ? write_scores(&self, err) : write_merges(&self, err)) &&
              write_named(&self, err) && write_templates(&self, err);
    free(self.tokens);
    json_decref(self.definition);
    return ok;
}
