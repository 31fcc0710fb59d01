#include "cli/commands.h"
#include "lm/package.h"

static bool encode_row(const hr_chat *chat, const json_t *row, hr_buf *text, hr_tokens *tokens,
                       hr_error *err) {
    const json_t *plain = json_object_get(row, "text"), *tools = json_object_get(row, "tools");
    const json_t *messages = json_object_get(row, "messages");
    if (json_is_array(messages)) {
        bool prompt = json_is_true(json_object_get(row, "add_generation_prompt"));
        return hr_chat_render(chat, messages, json_is_null(tools) ? NULL : tools,
                              prompt ? HR_CHAT_GENERATION_PROMPT : 0, text, tokens, err);
    }
    if (!json_is_string(plain))
        return hr_reject(err, "the row needs \"text\", a string, or \"messages\", a list");
    hr_buf_append(text, json_string_value(plain), json_string_length(plain));
    return hr_buf_check(text, err) &&
           hr_tokenizer_encode(hr_chat_tokenizer(chat), hr_buf_text(text), text->size,
                               HR_ENCODE_ADD_SPECIAL, tokens, err);
}

static bool answer(void *chat, const json_t *row, hr_error *err) {
    hr_buf text = {0};
    hr_tokens tokens = {0};
    bool ok =
        encode_row(chat, row, &text, &tokens, err) &&
        hr_print_json(json_pack("{s:o,s:o}", "text", hr_json_text(hr_buf_text(&text), text.size),
                                "tokens", hr_json_integers(tokens.ids, tokens.count)),
                      err);
    hr_buf_free(&text);
    hr_tokens_free(&tokens);
    return ok;
}

static bool run(const hr_args *args, hr_error *err) {
    hr_chat *chat = NULL;
    hr_chat_options options = {.template_path = hr_args_text(args, "chat-template")};
    bool ok = hr_package_load_chat(&chat, args->subject, &options, err) &&
              hr_answer_rows(answer, chat, 0, err);
    hr_chat_close(chat);
    return ok;
}

const hr_command hr_tokenize_command = {
    .name = "tokenize",
    .subject = "MODEL",
    .summary = "Turn text or conversations into tokens, as transformers does",
    .details = "Reads JSON Lines of {\"text\"} or {\"messages\", \"tools\"?, "
               "\"add_generation_prompt\"?},\nand writes {\"text\", \"tokens\"} for each.",
    .example =
        "echo '{\"text\": \"Hello\"}' | headrace tokenize HuggingFaceTB/SmolLM2-135M-Instruct",
    .flags = {{"chat-template", "FILE", "a Jinja template to use in place of the model's"},
              {"json", NULL, "has no effect: the output is JSON already"}},
    .run = run,
};
