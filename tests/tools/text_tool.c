// Answers JSON Lines about tokenizers and chats, one line for each.
//   {"open": FOLDER, "saved"?, "template"?, "args"?, "time"?}
//                                                    -> {"size", "turn_end", "eos", "has_template"}
//   {"open": GGUF_METADATA}                          -> the same
//   {"definition": true}                             -> a tokenizer.json
//   {"gguf": VOCAB_SIZE}                             -> GGUF metadata
//   {"text", "flags"?}                               -> {"tokens"}
//   {"ids", "flags"?}                                -> {"text"}
//   {"messages", "tools"?, "flags"?}                 -> {"text", "tokens"}
//   {"history", "tools"?, "replies", "stop"}         -> {"tokens"}
// A failure gives {"error"}.
#include "lm/gguf/tokenizer.h"
#include "text/chat_files.h"

#include <stdio.h>
#include <stdlib.h>

static bool open_metadata(hr_chat **chat, const json_t *metadata, hr_error *err) {
    json_t *tokenizer, *config;
    bool ok = hr_gguf_read_tokenizer(metadata, &tokenizer, &config, err) &&
              hr_chat_open(chat, tokenizer, config, NULL, err);
    json_decref(tokenizer);
    json_decref(config);
    return ok;
}

static bool open_through_saved(hr_chat **chat, const char *folder, const hr_chat_options *options,
                               hr_error *err) {
    json_t *definition, *config;
    hr_tokenizer *tokenizer = NULL;
    hr_buf saved = {0};
    bool ok = hr_chat_read_folder(folder, &definition, &config, err) &&
              hr_tokenizer_open(&tokenizer, definition, config, err);
    if (ok) {
        hr_tokenizer_save(tokenizer, &saved);
        json_object_del(config, "added_tokens_decoder");
        ok = hr_chat_open_saved(chat, saved.data, saved.size, config, options, err);
    }
    hr_tokenizer_close(tokenizer);
    hr_buf_free(&saved);
    json_decref(definition);
    json_decref(config);
    return ok;
}

static json_t *open_chat(hr_chat **chat, const json_t *request, hr_error *err) {
    hr_chat_options options = {
        .template_path = hr_json_string_at(request, "template"),
        .template_args = json_object_get(request, "args"),
        .time = json_number_value(json_object_get(request, "time")),
    };
    hr_chat_close(*chat);
    *chat = NULL;
    const char *folder = hr_json_string_at(request, "open");
    bool ok = !folder ? open_metadata(chat, json_object_get(request, "open"), err)
              : json_is_true(json_object_get(request, "saved"))
                  ? open_through_saved(chat, folder, &options, err)
                  : hr_chat_load(chat, folder, &options, err);
    if (!ok)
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

static json_t *gguf_metadata(const hr_chat *chat, int vocab_size, hr_error *err) {
    json_t *metadata = json_object();
    if (hr_gguf_write_tokenizer(metadata, chat, vocab_size, err))
        return metadata;
    json_decref(metadata);
    return NULL;
}

static json_t *answer(hr_chat **chat, const json_t *request, hr_error *err) {
    if (json_object_get(request, "open"))
        return open_chat(chat, request, err);
    if (!*chat)
        return json_pack("{ss}", "error", "nothing is open");
    json_t *reply = NULL;
    if (json_object_get(request, "gguf"))
        return gguf_metadata(*chat, json_integer_value(json_object_get(request, "gguf")), err);
    if (json_object_get(request, "definition"))
        return hr_tokenizer_definition(hr_chat_tokenizer(*chat), &reply, err) ? reply : NULL;
    hr_buf text = {0};
    hr_tokens tokens = {0};
    if (run(*chat, request, &text, &tokens, err)) {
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
