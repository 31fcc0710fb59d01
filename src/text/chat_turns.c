// Templates rewrite earlier turns, so the render of a conversation's start need not start the
// render of the whole. A turn is found by rendering the whole again with a mark in its place.
#include "text/chat_turns.h"

#include "text/guard.h"

#include <string.h>

enum { RENDER = HR_CHAT_GUARDED | HR_CHAT_KEEP_GUARDS };

typedef struct {
    const hr_chat *chat;
    const json_t *messages, *tools;
    const hr_tokens *tokens;
    hr_mark mark;
    hr_buf whole, other, turn_end;
    hr_tokens scratch;
    hr_tokens ends; // the byte after each token; empty unless the tokens spell `whole` exactly
} conversation;

bool hr_message_is_from(const json_t *message, const char *role) {
    const char *own = hr_json_string_at(message, "role");
    return own && strcmp(own, role) == 0;
}

bool hr_message_join_parts(const json_t *parts, hr_buf *joined) {
    for (size_t i = 0; i < json_array_size(parts); i++) {
        const json_t *part = json_array_get(parts, i), *text = json_object_get(part, "text");
        const char *type = hr_json_string_at(part, "type");
        if (!type || strcmp(type, "text") != 0 || !json_is_string(text))
            return false;
        hr_buf_puts(joined, i ? "\n" : "");
        hr_buf_append(joined, json_string_value(text), json_string_length(text));
    }
    return true;
}

// Into self->other. Takes over `messages`.
static bool render_other(conversation *self, json_t *messages, unsigned flags, hr_error *err) {
    hr_buf_truncate(&self->other, 0);
    bool ok =
        (messages || hr_no_memory(err)) &&
        hr_chat_render(self->chat, messages, self->tools, RENDER | flags, &self->other, NULL, err);
    json_decref(messages);
    return ok;
}

static json_t *with_mark_at(const conversation *self, size_t turn) {
    json_t *messages = json_copy((json_t *)self->messages);
    json_array_set_new(messages, turn,
                       json_pack("{ss ss}", "role", "assistant", "content", self->mark.text));
    return messages;
}

static json_t *before(const conversation *self, size_t turn) {
    json_t *messages = json_array();
    for (size_t i = 0; i < turn; i++)
        json_array_append(messages, json_array_get(self->messages, i));
    return messages;
}

static size_t shared_start(const hr_buf *a, const hr_buf *b) {
    size_t size = 0;
    while (size < a->size && size < b->size && a->data[size] == b->data[size])
        size++;
    return size;
}

static size_t shared_end(const hr_buf *a, const hr_buf *b, size_t most) {
    size_t size = 0;
    while (size < most && size < a->size &&
           a->data[a->size - 1 - size] == b->data[b->size - 1 - size])
        size++;
    return size;
}

// The bytes of `after` that close the turn. Without a special token, a line's end does.
static size_t closing_size(const conversation *self, const char *after, size_t size) {
    size_t blank = strspn(after, " \n");
    const hr_buf *end = &self->turn_end;
    if (end->size && size - blank >= end->size && memcmp(after + blank, end->data, end->size) == 0)
        return blank + end->size;
    size_t line = strcspn(after, "\n");
    return line + (line < size);
}

static bool find_turn(conversation *self, size_t turn, size_t *start, size_t *end, hr_error *err) {
    const hr_buf *whole = &self->whole, *other = &self->other;
    if (!render_other(self, with_mark_at(self, turn), 0, err))
        return false;
    size_t length = strlen(self->mark.text);
    const char *mark = memmem(hr_buf_text(other), other->size, self->mark.text, length);
    if (!mark)
        return hr_reject(err,
                         "the chat template leaves out message %zu, the assistant's; set "
                         "`chat_template: FILE` to another",
                         turn + 1);
    size_t mark_at = (size_t)(mark - other->data), rest = other->size - mark_at - length;
    rest -= closing_size(self, mark + length, rest);
    *end = whole->size - shared_end(whole, other, rest);
    *start = shared_start(whole, other);
    *start = *start < mark_at ? *start : mark_at;
    // What the template writes between the generation prompt and the content, such as an empty
    // thought, the model must write as well.
    hr_error ignored;
    if (turn > 0 && render_other(self, before(self, turn), HR_CHAT_GENERATION_PROMPT, &ignored) &&
        shared_start(whole, other) == other->size && other->size < *end)
        *start = other->size;
    return true;
}

size_t hr_tokens_within(const hr_tokenizer *tokenizer, const hr_tokens *whole,
                        const hr_tokens *head, bool *split) {
    size_t count = 0;
    while (count < head->count && count < whole->count && head->ids[count] == whole->ids[count])
        count++;
    // The end of the head may be divided differently when more text follows.
    hr_buf left = {0}, taken = {0};
    if (count < head->count)
        hr_tokenizer_decode(tokenizer, head->ids + count, head->count - count, 0, &left);
    for (; count < whole->count && taken.size < left.size; count++)
        hr_tokenizer_decode(tokenizer, &whole->ids[count], 1, 0, &taken);
    *split = taken.size > left.size;
    hr_buf_free(&left);
    hr_buf_free(&taken);
    return count - *split;
}

// Saves tokenising the text again for each turn, unless the tokenizer changed it or it has guards.
static void find_ends(conversation *self) {
    hr_buf *spelled = &self->other;
    for (size_t i = 0; i < self->tokens->count; i++) {
        hr_tokenizer_decode(hr_chat_tokenizer(self->chat), &self->tokens->ids[i], 1, 0, spelled);
        hr_tokens_push(&self->ends, (int32_t)spelled->size);
    }
    if (self->ends.failed || spelled->size != self->whole.size ||
        shared_start(spelled, &self->whole) < spelled->size)
        self->ends.count = 0;
}

// As hr_tokens_within, for the text up to this byte.
static bool count_tokens(conversation *self, size_t offset, size_t *count, bool *split,
                         hr_error *err) {
    const hr_tokens *ends = &self->ends;
    if (ends->count) {
        for (*count = 0; *count < ends->count && (size_t)ends->ids[*count] <= offset;)
            ++*count;
        *split = offset > (*count ? (size_t)ends->ids[*count - 1] : 0);
        return true;
    }
    const char *text = hr_buf_text(&self->whole);
    while (offset > 0 && (text[offset] & 0xC0) == 0x80)
        offset--;
    hr_tokens *head = &self->scratch;
    head->count = 0;
    if (!hr_tokenizer_encode_guarded(hr_chat_tokenizer(self->chat), text, offset, false, head, err))
        return false;
    *count = hr_tokens_within(hr_chat_tokenizer(self->chat), self->tokens, head, split);
    return true;
}

static bool mask_turn(conversation *self, size_t turn, char *mask, hr_error *err) {
    size_t start, end;
    bool split;
    if (!find_turn(self, turn, &start, &end, err) ||
        !count_tokens(self, start, &start, &split, err) ||
        !count_tokens(self, end, &end, &split, err))
        return false;
    for (size_t i = start; i < end + split; i++)
        mask[i] = 1;
    return true;
}

bool hr_chat_mask_turns(const hr_chat *chat, const json_t *messages, const json_t *tools,
                        size_t first, hr_tokens *tokens, hr_buf *mask, hr_error *err) {
    conversation self = {.chat = chat, .messages = messages, .tools = tools, .tokens = tokens};
    int32_t turn_end = hr_chat_turn_end(chat);
    hr_tokenizer_decode(hr_chat_tokenizer(chat), &turn_end, turn_end >= 0, 0, &self.turn_end);
    bool ok = hr_mark_make(&self.mark, err) &&
              hr_chat_render(chat, messages, tools, RENDER, &self.whole, tokens, err) &&
              (hr_buf_extend(mask, tokens->count) || hr_no_memory(err));
    if (ok) {
        memset(mask->data, 0, mask->size);
        find_ends(&self);
    }
    for (size_t i = first; ok && i < json_array_size(messages); i++)
        if (hr_message_is_from(json_array_get(messages, i), "assistant"))
            ok = mask_turn(&self, i, mask->data, err);
    hr_buf_free(&self.whole);
    hr_buf_free(&self.other);
    hr_buf_free(&self.turn_end);
    hr_tokens_free(&self.scratch);
    hr_tokens_free(&self.ends);
    return ok;
}
