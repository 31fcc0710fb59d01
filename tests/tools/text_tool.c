// Answers JSON Lines about tokenizers and chats, one line for each.
//   {"open": FOLDER, "template"?, "args"?, "time"?}  -> {"size", "turn_end", "eos", "has_template"}
//   {"text", "flags"?}                               -> {"tokens"}
//   {"ids", "flags"?}                                -> {"text"}
//   {"messages", "tools"?, "flags"?}                 -> {"text", "tokens"}
//   {"history", "tools"?, "replies", "stop"}         -> {"tokens"}
// A failure gives {"error"}.
#include "text/chat.h"

#include <stdio.h>
#include <stdlib.h>

static json_t *open_chat(hr_chat **chat, const json_t *request, hr_error *err) {
    hr_chat_options options = {
        .template_path = hr_json_string_at(request, "template"),
        .template_args = json_object_get(request, "args"),
        .time = json_number_value(json_object_get(request, "time")),
    };
    hr_chat_close(*chat);
    if (!hr_chat_load(chat, hr_json_string_at(request, "open"), &options, err))
        return NULL;
    return json_pack("{si si si sb}", "size", hr_tokenizer_size(hr_chat_tokenizer(*chat)),
                     "turn_end", hr_chat_turn_end(*chat), "eos",
                     hr_chat_named_token(*chat, "eos_token"), "has_template",
                     hr_chat_has_template(*chat));
}

static bool run(const hr_chat *chat, const json_t *request, hr_buf *text, hr_tokens *tokens,
                hr_error *err) {
    const hr_tokenizer *tokenizer = hr_chat_tokenizer(chat);
    unsigned flags = json_integer_value(json_object_get(request, "flags"));
    const json_t *tools = json_object_get(request, "tools"), *value;
    value = json_object_get(request, "text");
    if (value)
        return hr_tokenizer_encode(tokenizer, json_string_value(value), json_string_length(value),
                                   flags, tokens, err);
    value = json_object_get(request, "messages");
    if (value)
        return hr_chat_render(chat, value, tools, flags, text, tokens, err);
    value = json_object_get(request, "history");
    if (value)
        return hr_chat_continue(chat, value, tools, json_object_get(request, "replies"),
                                json_integer_value(json_object_get(request, "stop")), tokens, err);
    value = json_object_get(request, "ids");
    for (size_t i = 0; i < json_array_size(value); i++)
        hr_tokens_push(tokens, json_integer_value(json_array_get(value, i)));
    hr_tokenizer_decode(tokenizer, tokens->ids, tokens->count, flags, text);
    return true;
}

static json_t *answer(hr_chat **chat, const json_t *request, hr_error *err) {
    if (json_object_get(request, "open"))
        return open_chat(chat, request, err);
    hr_buf text = {0};
    hr_tokens tokens = {0};
    json_t *reply = NULL;
    if ((*chat || hr_reject(err, "nothing is open")) && run(*chat, request, &text, &tokens, err)) {
        json_t *ids = json_array();
        for (size_t i = 0; i < tokens.count; i++)
            json_array_append_new(ids, json_integer(tokens.ids[i]));
        reply = json_pack("{so so}", "text", hr_json_text(text.data, text.size), "tokens", ids);
    }
    hr_buf_free(&text);
    hr_tokens_free(&tokens);
    return reply;
}

int main(void) {
    hr_chat *chat = NULL;
    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t size; (size = getline(&line, &capacity, stdin)) > 0;) {
        hr_error err = {0};
        json_t *request = NULL, *reply = NULL;
        if (hr_json_parse(line, size, &request, &err))
            reply = answer(&chat, request, &err);
        if (!reply)
            reply = json_pack("{ss}", "error", err.message);
        json_dumpf(reply, stdout, JSON_COMPACT);
        putchar('\n');
        json_decref(request);
        json_decref(reply);
    }
    free(line);
    hr_chat_close(chat);
    return 0;
}
