#include "api/model.h"

#include <string.h>

static bool find_longest_token(const hr_tokenizer *tokenizer, size_t *longest, hr_error *err) {
    hr_buf text = {0};
    *longest = 0;
    for (int32_t id = 0; id < hr_tokenizer_size(tokenizer); id++) {
        hr_buf_truncate(&text, 0);
        hr_tokenizer_decode(tokenizer, &id, 1, 0, &text);
        *longest = text.size > *longest ? text.size : *longest;
    }
    bool ok = hr_buf_check(&text, err);
    hr_buf_free(&text);
    return ok;
}

// A template that fails here gives its error when it is used.
static bool ignores_tools(const hr_chat *chat) {
    static const char name[] = "open_the_sluice";
    json_t *messages = json_pack("[{ss ss}]", "role", "user", "content", "Hello");
    json_t *tools = json_pack("[{ss s{ss ss s{ss s{}}}}]", "type", "function", "function", "name",
                              name, "description", "Lets the water in.", "parameters", "type",
                              "object", "properties");
    hr_buf text = {0};
    hr_error ignored;
    bool ignores =
        hr_chat_render(chat, messages, tools, HR_CHAT_GENERATION_PROMPT, &text, NULL, &ignored) &&
        !strstr(hr_buf_text(&text), name);
    hr_buf_free(&text);
    json_decref(messages);
    json_decref(tools);
    return ignores;
}

bool hr_api_model_init(hr_api_model *model, const char *name, const hr_chat *chat, int vocab,
                       int context, hr_error *err) {
    size_t longest;
    if (!find_longest_token(hr_chat_tokenizer(chat), &longest, err))
        return false;
    *model =
        (hr_api_model){name, chat, vocab, context, longest * (size_t)context, ignores_tools(chat)};
    return true;
}
