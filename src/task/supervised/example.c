#include "task/supervised/example.h"

#include "base/rows/cell.h"
#include "task/supervised/messages.h"
#include "text/chat_turns.h"

#include <string.h>

enum { IGNORED_LABEL = -100 };

void hr_example_free(hr_example *example) {
    hr_tokens_free(&example->tokens);
    hr_buf_free(&example->mask);
    json_decref(example->messages);
}

static bool clear(hr_example *example, hr_error *err) {
    example->tokens.count = 0;
    hr_buf_truncate(&example->mask, 0);
    json_decref(example->messages);
    example->messages = json_array();
    return example->messages || hr_no_memory(err);
}

static bool train_from(hr_example *example, size_t first, hr_error *err) {
    hr_buf_truncate(&example->mask, 0);
    for (size_t i = 0; i < example->tokens.count; i++)
        hr_buf_putc(&example->mask, (char)(i >= first));
    return hr_buf_check(&example->mask, err) && (!example->tokens.failed || hr_no_memory(err));
}

// Nothing predicts the first token.
static bool finish(const hr_encoder *encoder, hr_example *example, hr_error *err) {
    if (example->mask.size)
        example->mask.data[0] = 0;
    for (size_t i = 0; i < example->tokens.count; i++)
        if (example->tokens.ids[i] >= encoder->vocab)
            return hr_reject(err,
                             "it has the token %d, but vocab_size is %d in the model's config; use "
                             "the model's own tokenizer",
                             example->tokens.ids[i], encoder->vocab);
    return true;
}

static bool need_chat(const hr_encoder *encoder, hr_error *err) {
    if (!encoder->chat)
        *err = encoder->why_no_chat;
    return encoder->chat;
}

static bool apply_mask_column(const json_t *row, const char *name, hr_example *example,
                              hr_error *err) {
    const json_t *column = hr_json_member(row, name);
    bool labels = strcmp(name, "labels") == 0;
    if (column && (!json_is_array(column) || json_array_size(column) != example->tokens.count))
        return hr_reject(err, "\"%s\" must be a list as long as \"input_ids\"", name);
    for (size_t i = 0; i < json_array_size(column); i++) {
        const json_t *item = json_array_get(column, i);
        json_int_t value = json_is_true(item) ? 1 : json_integer_value(item);
        json_int_t off = labels ? IGNORED_LABEL : 0, on = labels ? example->tokens.ids[i] : 1;
        if (!(json_is_integer(item) || json_is_boolean(item)) || (value != off && value != on))
            return hr_reject(err, "item %zu of \"%s\" must be %lld or %lld", i + 1, name, off, on);
        if (value == off)
            example->mask.data[i] = 0;
    }
    return true;
}

static bool encode_ids(json_t *row, hr_example *example, hr_error *err) {
    static const char *const masks[] = {"labels", "completion_mask", "assistant_masks",
                                        "attention_mask"};
    const json_t *ids = hr_json_member(row, "input_ids");
    bool ok = json_is_array(ids);
    for (size_t i = 0; ok && i < json_array_size(ids); i++) {
        json_int_t id = json_integer_value(json_array_get(ids, i));
        ok = json_is_integer(json_array_get(ids, i)) && id >= 0 && id <= INT32_MAX;
        hr_tokens_push(&example->tokens, (int32_t)id);
    }
    ok = (ok || hr_reject(err, "\"input_ids\" must be a list of token ids, none negative")) &&
         train_from(example, 0, err);
    for (size_t i = 0; ok && i < HR_COUNT(masks); i++)
        ok = hr_cell_decode(row, masks[i], err) && apply_mask_column(row, masks[i], example, err);
    return ok;
}

// Text that was rendered beforehand may spell its own BOS.
static bool encode_text(const hr_encoder *encoder, const char *text, size_t size, hr_tokens *tokens,
                        hr_error *err) {
    const hr_tokenizer *tokenizer = hr_chat_tokenizer(encoder->chat);
    const hr_tokens *before = hr_tokenizer_before(tokenizer);
    hr_tokens_append(tokens, before->ids, before->count);
    if (!hr_tokenizer_encode(tokenizer, text, size, 0, tokens, err))
        return false;
    if (before->count == 1 && tokens->count > 1 && tokens->ids[0] == tokens->ids[1])
        memmove(tokens->ids, tokens->ids + 1, --tokens->count * sizeof *tokens->ids);
    return true;
}

// The two are tokenised as one text, and a token that lies across the seam is trained.
static bool encode_strings(const hr_encoder *encoder, const json_t *prompt,
                           const json_t *completion, hr_example *example, hr_error *err) {
    hr_buf text = {0};
    hr_tokens head = {0}, *tokens = &example->tokens;
    if (prompt)
        hr_buf_append(&text, json_string_value(prompt), json_string_length(prompt));
    size_t seam = text.size;
    hr_buf_append(&text, json_string_value(completion), json_string_length(completion));
    bool ok = hr_buf_check(&text, err) &&
              encode_text(encoder, hr_buf_text(&text), seam, &head, err) &&
              encode_text(encoder, hr_buf_text(&text), text.size, tokens, err);
    bool split;
    size_t first = hr_tokens_within(hr_chat_tokenizer(encoder->chat), tokens, &head, &split);
    if (ok && text.size && encoder->eos >= 0 &&
        (tokens->count == first || tokens->ids[tokens->count - 1] != encoder->eos))
        hr_tokens_push(tokens, encoder->eos);
    hr_buf_free(&text);
    hr_tokens_free(&head);
    return ok && train_from(example, first, err);
}

static bool encode_turns(const hr_encoder *encoder, const json_t *row, size_t first,
                         hr_example *example, hr_error *err) {
    bool answered = false;
    for (size_t i = first; i < json_array_size(example->messages); i++)
        answered |= hr_message_is_from(json_array_get(example->messages, i), "assistant");
    if (!answered)
        return hr_reject(err,
                         "no message%s has the role \"assistant\", so there is nothing to "
                         "train on; add the answer or remove the row",
                         first ? " after the prompt" : "");
    return hr_chat_mask_turns(encoder->chat, example->messages, hr_json_member(row, "tools"), first,
                              &example->tokens, &example->mask, err);
}

// As in TRL, a completion runs to the end of what the template writes.
static bool encode_last_turns(const hr_encoder *encoder, const json_t *row, size_t first,
                              hr_example *example, hr_error *err) {
    if (!encode_turns(encoder, row, first, example, err))
        return false;
    size_t last = json_array_size(example->messages) - 1;
    if (hr_message_is_from(json_array_get(example->messages, last), "assistant"))
        for (size_t i = example->mask.size; i > 0 && !example->mask.data[i - 1]; i--)
            example->mask.data[i - 1] = 1;
    return true;
}

static bool encode_completion(const hr_encoder *encoder, const json_t *row, const char *column,
                              hr_example *example, hr_error *err) {
    const json_t *prompt = hr_json_member(row, "prompt"), *completion = hr_json_member(row, column);
    if (json_is_string(prompt) && json_is_string(completion))
        return encode_strings(encoder, prompt, completion, example, err);
    if (!hr_messages_add(example->messages, row, "prompt", "user", err))
        return false;
    size_t first = json_array_size(example->messages);
    return hr_messages_add(example->messages, row, column, "assistant", err) &&
           encode_last_turns(encoder, row, first, example, err);
}

static bool reject_shape(const json_t *row, const char *wanted, hr_error *err) {
    hr_buf names = {0};
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)row, key, value) {
        if (!json_is_null(value))
            hr_buf_printf(&names, "%s\"%.40s\"", names.size ? ", " : "", key);
    }
    hr_error_set(err, HR_BAD_INPUT,
                 "the row needs %s, but has %.400s; map other names to these with `columns`",
                 wanted, names.size ? names.data : "no values");
    hr_buf_free(&names);
    return false;
}

static bool encode_any(const hr_encoder *encoder, json_t *row, hr_example *example, hr_error *err) {
    if (hr_json_member(row, "input_ids"))
        return encode_ids(row, example, err);
    if (hr_json_member(row, "completion") && json_is_false(hr_json_member(row, "label")))
        return hr_reject(err, "\"label\" is false, which marks a completion to avoid, but it would "
                              "be imitated; remove such rows, or rename the column with `columns`");
    if (hr_json_member(row, "prompt") && hr_json_member(row, "completion"))
        return need_chat(encoder, err) &&
               encode_completion(encoder, row, "completion", example, err);
    const char *turns = hr_json_member(row, "messages") ? "messages" : "conversations";
    if (hr_json_member(row, turns))
        return need_chat(encoder, err) &&
               hr_messages_add(example->messages, row, turns, NULL, err) &&
               encode_turns(encoder, row, 0, example, err);
    const json_t *text = hr_json_member(row, "text");
    if (!text)
        return reject_shape(
            row, "\"messages\", \"prompt\" and \"completion\", \"text\" or \"input_ids\"", err);
    return (json_is_string(text) || hr_reject(err, "\"text\" must be text, in quotes")) &&
           need_chat(encoder, err) && encode_strings(encoder, NULL, text, example, err);
}

bool hr_encode_row(const hr_encoder *encoder, json_t *row, hr_example *example, hr_error *err) {
    return clear(example, err) && encode_any(encoder, row, example, err) &&
           finish(encoder, example, err);
}

static const char *const sides[] = {"chosen", "rejected"};

static size_t shared_tokens(const hr_tokens *a, const hr_tokens *b) {
    size_t count = 0;
    while (count < a->count && count < b->count && a->ids[count] == b->ids[count])
        count++;
    return count;
}

// With no prompt given, it is what the two have in common.
static bool encode_whole_texts(const hr_encoder *encoder, const json_t *row, hr_example pair[2],
                               hr_error *err) {
    if (!encode_strings(encoder, NULL, hr_json_member(row, sides[0]), &pair[0], err) ||
        !encode_strings(encoder, NULL, hr_json_member(row, sides[1]), &pair[1], err))
        return false;
    size_t first = shared_tokens(&pair[0].tokens, &pair[1].tokens);
    return train_from(&pair[0], first, err) && train_from(&pair[1], first, err);
}

// The answers repeat the prompt, but perhaps not its system message.
static bool add_conversation(json_t *messages, const json_t *row, const char *side, hr_error *err) {
    json_t *prompt = json_array();
    bool ok = hr_messages_add(messages, row, side, NULL, err) && (prompt || hr_no_memory(err)) &&
              (!json_is_array(hr_json_member(row, "prompt")) ||
               hr_messages_add(prompt, row, "prompt", NULL, err));
    json_t *opening = json_array_get(prompt, 0);
    if (ok && hr_message_is_from(opening, "system") &&
        !hr_message_is_from(json_array_get(messages, 0), "system"))
        ok = json_array_insert(messages, 0, opening) == 0 || hr_no_memory(err);
    json_decref(prompt);
    return ok;
}

static bool encode_whole_conversations(const hr_encoder *encoder, const json_t *row,
                                       hr_example pair[2], hr_error *err) {
    const json_t *chosen = pair[0].messages, *rejected = pair[1].messages;
    if (!add_conversation(pair[0].messages, row, sides[0], err) ||
        !add_conversation(pair[1].messages, row, sides[1], err))
        return false;
    size_t first = 0;
    while (first + 1 < json_array_size(chosen) && first + 1 < json_array_size(rejected) &&
           json_equal(json_array_get(chosen, first), json_array_get(rejected, first)))
        first++;
    return encode_last_turns(encoder, row, first, &pair[0], err) &&
           encode_last_turns(encoder, row, first, &pair[1], err);
}

static bool encode_sides(const hr_encoder *encoder, const json_t *row, hr_example pair[2],
                         hr_error *err) {
    const json_t *prompt = hr_json_member(row, "prompt"), *chosen = hr_json_member(row, sides[0]);
    const json_t *opening = json_array_get(chosen, 0);
    // Many data sets give the prompt, and then again at the start of both conversations.
    bool repeats = hr_message_is_from(opening, "user") || hr_message_is_from(opening, "system");
    if (prompt && !repeats)
        return encode_completion(encoder, row, sides[0], &pair[0], err) &&
               encode_completion(encoder, row, sides[1], &pair[1], err);
    return json_is_string(chosen) && json_is_string(hr_json_member(row, sides[1]))
               ? encode_whole_texts(encoder, row, pair, err)
               : encode_whole_conversations(encoder, row, pair, err);
}

bool hr_encode_pair(const hr_encoder *encoder, json_t *row, hr_example pair[2], hr_error *err) {
    if (!hr_json_member(row, sides[0]) || !hr_json_member(row, sides[1]))
        return reject_shape(row, "\"chosen\" and \"rejected\"", err);
    return clear(&pair[0], err) && clear(&pair[1], err) && need_chat(encoder, err) &&
           encode_sides(encoder, row, pair, err) && finish(encoder, &pair[0], err) &&
           finish(encoder, &pair[1], err);
}
