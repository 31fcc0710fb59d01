#include "text/chat.h"

#include "base/clock.h"
#include "base/utf8.h"
#include "text/chat_files.h"
#include "text/guard.h"
#include "text/jinja/jinja.h"
#include "text/recipe.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    json_t *source; // NULL if there is none
    hr_jinja *jinja;
    hr_error problem; // why there is no `jinja`
} chat_template;

struct hr_chat {
    hr_tokenizer *tokenizer;
    chat_template usual, with_tools;
    json_t *named_tokens, *template_args;
    double time;
    hr_mark guard;
    hr_mark turn;      // stands for a sampled turn, to show where it ends
    hr_tokens closing; // of an assistant's turn, up to its special token; empty if it has none
};

static bool check_input(const json_t *messages, const json_t *tools, hr_error *err) {
    if (json_array_size(messages) == 0)
        return hr_reject(err, "\"messages\" must be an array with at least one message");
    for (size_t i = 0; i < json_array_size(messages); i++)
        if (!hr_json_string_at(json_array_get(messages, i), "role"))
            return hr_reject(err,
                             "message %zu must be an object with a \"role\", like "
                             "{\"role\": \"user\", \"content\": \"Hello\"}",
                             i + 1);
    bool ok = !tools || json_is_null(tools) || json_is_array(tools);
    for (size_t i = 0; ok && i < json_array_size(tools); i++)
        ok = json_is_object(json_array_get(tools, i));
    return ok || hr_reject(err, "\"tools\" must be an array of JSON schemas");
}

static json_t *template_input(const hr_chat *chat, const json_t *value, unsigned flags) {
    if (!value)
        return json_null();
    return flags & HR_CHAT_GUARDED ? hr_guard_json(chat->tokenizer, &chat->guard, value)
                                   : json_incref((json_t *)value);
}

// Fills the empty `out` with a text for hr_tokenizer_encode_guarded.
static bool render_text(const hr_chat *chat, const json_t *messages, const json_t *tools,
                        const json_t *args, unsigned flags, hr_buf *out, hr_error *err) {
    const chat_template *template =
        json_is_array(tools) && chat->with_tools.source ? &chat->with_tools : &chat->usual;
    if (!template->jinja) {
        *err = template->problem;
        return false;
    }
    if (!check_input(messages, tools, err))
        return false;
    json_t *variables = json_pack("{sn}", "documents");
    bool ok =
        json_object_update(variables, chat->named_tokens) == 0 &&
        json_object_update(variables, chat->template_args) == 0 &&
        (!args || json_object_update_new(variables, template_input(chat, args, flags)) == 0) &&
        json_object_update_new(variables, json_pack("{so so sb}", "messages",
                                                    template_input(chat, messages, flags), "tools",
                                                    template_input(chat, tools, flags),
                                                    "add_generation_prompt",
                                                    (int)(flags & HR_CHAT_GENERATION_PROMPT))) == 0;
    ok = (ok || hr_no_memory(err)) &&
         hr_jinja_render(template->jinja, variables, chat->time, out, err);
    json_decref(variables);
    if (ok && hr_utf8_valid_prefix(out->data, out->size) < out->size)
        return hr_reject(err, "the chat template wrote text that is not UTF-8; save it as UTF-8");
    if (ok && (flags & HR_CHAT_GUARDED))
        hr_guard_settle(&chat->guard, out);
    return ok;
}

bool hr_chat_render(const hr_chat *chat, const json_t *messages, const json_t *tools,
                    unsigned flags, hr_buf *text, hr_tokens *tokens, hr_error *err) {
    return hr_chat_render_with(chat, messages, tools, NULL, flags, text, tokens, err);
}

bool hr_chat_render_with(const hr_chat *chat, const json_t *messages, const json_t *tools,
                         const json_t *args, unsigned flags, hr_buf *text, hr_tokens *tokens,
                         hr_error *err) {
    hr_buf rendered = {0};
    bool ok = render_text(chat, messages, tools, args, flags, &rendered, err) &&
              (!tokens || hr_tokenizer_encode_guarded(chat->tokenizer, hr_buf_text(&rendered),
                                                      rendered.size, false, tokens, err));
    if (ok && text) {
        if (flags & HR_CHAT_KEEP_GUARDS)
            hr_buf_append(text, hr_buf_text(&rendered), rendered.size);
        else
            hr_guard_strip(text, hr_buf_text(&rendered), rendered.size);
        ok = hr_buf_check(text, err);
    }
    hr_buf_free(&rendered);
    return ok;
}

// Appends the tokens of what the template writes after the turn's mark, which a message holds.
// Cutting there, and not at the end of an earlier render, lets a template rewrite the history.
static bool encode_after_turn(const hr_chat *chat, const json_t *messages, const json_t *tools,
                              unsigned flags, hr_tokens *out, hr_error *err) {
    hr_buf text = {0};
    bool ok = render_text(chat, messages, tools, NULL, flags | HR_CHAT_GUARDED, &text, err);
    const char *start = hr_buf_text(&text), *end = start + text.size;
    size_t length = strlen(chat->turn.text);
    const char *mark = memmem(start, text.size, chat->turn.text, length);
    if (ok && !mark)
        ok = hr_reject(err, "the chat template leaves out the assistant's content, so a "
                            "conversation cannot go on; set `chat_template: FILE` to another");
    ok = ok && hr_tokenizer_encode_guarded(chat->tokenizer, mark + length, end - mark - length,
                                           true, out, err);
    hr_buf_free(&text);
    return ok;
}

static json_t *assistant_message(const char *content) {
    return json_pack("{ss ss}", "role", "assistant", "content", content);
}

// Every assistant's turn becomes plain text: a template may refuse what a model sampled, such as
// two calls at once, and nothing of those turns is kept.
static json_t *stand_in_conversation(const hr_chat *chat, const json_t *history,
                                     const json_t *replies) {
    json_t *messages = json_array();
    size_t count = json_array_size(history);
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        json_t *message = json_array_get(history, i);
        const char *role = hr_json_string_at(message, "role");
        if (i + 1 == count)
            message = assistant_message(chat->turn.text);
        else if (role && strcmp(role, "assistant") == 0)
            message = assistant_message("...");
        else
            json_incref(message);
        ok = json_array_append_new(messages, message) == 0;
    }
    if (ok && (!replies || json_array_extend(messages, (json_t *)replies) == 0))
        return messages;
    json_decref(messages);
    return NULL;
}

// How many tokens at the start of `following` the sampled stop token stands for.
static size_t closed_by(const hr_chat *chat, const hr_tokens *following, int32_t stop) {
    const hr_tokens *closing = &chat->closing;
    if (stop < 0 || following->count == 0)
        return 0;
    if (closing->count && closing->count <= following->count &&
        memcmp(closing->ids, following->ids, closing->count * sizeof *closing->ids) == 0)
        return closing->count;
    return following->ids[0] == stop;
}

bool hr_chat_continue(const hr_chat *chat, const json_t *history, const json_t *tools,
                      const json_t *replies, int32_t stop, hr_tokens *tokens, hr_error *err) {
    if (json_array_size(history) == 0 || (replies && !json_is_array(replies)))
        return hr_reject(err,
                         "a conversation goes on from a sampled turn, with an array of messages");
    json_t *messages = stand_in_conversation(chat, history, replies);
    if (!messages)
        return hr_no_memory(err);
    hr_tokens following = {0};
    bool ok = encode_after_turn(chat, messages, tools, HR_CHAT_GENERATION_PROMPT, &following, err);
    size_t closed = closed_by(chat, &following, stop);
    if (ok && closed < following.count)
        hr_tokens_append(tokens, following.ids + closed, following.count - closed);
    json_decref(messages);
    hr_tokens_free(&following);
    return ok && (!tokens->failed || hr_no_memory(err));
}

// A template that fails here has no closing, and gives its error when it is used.
static void find_closing(hr_chat *chat) {
    json_t *messages = json_pack("[{ss ss} o]", "role", "user", "content", "Hello",
                                 assistant_message(chat->turn.text));
    hr_error ignored;
    hr_tokens *closing = &chat->closing;
    size_t count =
        encode_after_turn(chat, messages, NULL, 0, closing, &ignored) ? closing->count : 0;
    closing->count = 0;
    for (size_t i = 0; i < count && !closing->count; i++)
        if (hr_tokenizer_is_special(chat->tokenizer, closing->ids[i]))
            closing->count = i + 1;
    json_decref(messages);
}

// A fault waits until the template is used, so that the tokenizer serves without it.
static void compile(chat_template *template, const char *name, const json_t *source) {
    template->source = json_is_string(source) ? json_copy((json_t *)source) : NULL;
    if (!template->source)
        hr_error_set(&template->problem, HR_BAD_INPUT,
                     "the model has no chat template; set `chat_template: FILE` to a Jinja "
                     "template, or put one in the model's folder as chat_template.jinja");
    else if (!hr_jinja_compile(&template->jinja, name, json_string_value(source),
                               json_string_length(source), &template->problem))
        template->jinja = NULL;
}

// The config holds one template, or several as [{"name", "template"}] or {name: template}.
static const json_t *named_template(const json_t *templates, const char *name) {
    for (size_t i = 0; i < json_array_size(templates); i++) {
        const json_t *entry = json_array_get(templates, i);
        const char *entry_name = hr_json_string_at(entry, "name");
        if (entry_name && strcmp(entry_name, name) == 0)
            return json_object_get(entry, "template");
    }
    return json_object_get(templates, name);
}

static bool compile_templates(hr_chat *chat, const json_t *config, const char *path,
                              hr_error *err) {
    if (path) {
        json_t *source;
        if (!hr_chat_read_template(path, &source, err))
            return false;
        compile(&chat->usual, path, source);
        json_decref(source);
        if (!chat->usual.jinja)
            *err = chat->usual.problem;
        return chat->usual.jinja;
    }
    const json_t *given = json_object_get(config, "chat_template");
    compile(&chat->usual, "the model's chat template",
            json_is_string(given) ? given : named_template(given, "default"));
    compile(&chat->with_tools, "the model's tool_use template", named_template(given, "tool_use"));
    return true;
}

static bool set_up(hr_chat *chat, const json_t *config, const hr_chat_options *options,
                   hr_error *err) {
    const json_t *args = json_is_null(options->template_args) ? NULL : options->template_args;
    if (args && !json_is_object(args))
        return hr_reject(err,
                         "template_args must map names to values, like {enable_thinking: false}");
    chat->template_args = args ? json_deep_copy(args) : json_object();
    chat->named_tokens = hr_recipe_named_tokens(config);
    chat->time = options->time != 0 ? options->time : hr_wall_time();
    if (!chat->template_args || !chat->named_tokens)
        return hr_no_memory(err);
    if (!hr_mark_make(&chat->guard, err) || !hr_mark_make(&chat->turn, err) ||
        !compile_templates(chat, config, options->template_path, err))
        return false;
    find_closing(chat);
    return true;
}

// Takes over the tokenizer.
static bool open_with(hr_chat **out, hr_tokenizer *tokenizer, const json_t *config,
                      const hr_chat_options *options, hr_error *err) {
    hr_chat *chat = calloc(1, sizeof *chat);
    if (!chat) {
        hr_tokenizer_close(tokenizer);
        return hr_no_memory(err);
    }
    chat->tokenizer = tokenizer;
    if (!set_up(chat, config, options ? options : &(hr_chat_options){0}, err)) {
        hr_chat_close(chat);
        return false;
    }
    *out = chat;
    return true;
}

bool hr_chat_open(hr_chat **out, const json_t *tokenizer, const json_t *config,
                  const hr_chat_options *options, hr_error *err) {
    hr_tokenizer *opened;
    *out = NULL;
    return hr_tokenizer_open(&opened, tokenizer, config, err) &&
           open_with(out, opened, config, options, err);
}

bool hr_chat_open_saved(hr_chat **out, const void *saved, size_t size, const json_t *config,
                        const hr_chat_options *options, hr_error *err) {
    hr_tokenizer *opened;
    *out = NULL;
    return hr_tokenizer_open_saved(&opened, saved, size, err) &&
           open_with(out, opened, config, options, err);
}

bool hr_chat_load(hr_chat **out, const char *folder, const hr_chat_options *options,
                  hr_error *err) {
    json_t *tokenizer, *config;
    *out = NULL;
    if (!hr_chat_read_folder(folder, &tokenizer, &config, err))
        return false;
    bool ok = hr_chat_open(out, tokenizer, config, options, err);
    json_decref(tokenizer);
    json_decref(config);
    return ok || hr_fail_in(err, "%s", folder);
}

void hr_chat_close(hr_chat *chat) {
    if (!chat)
        return;
    hr_tokenizer_close(chat->tokenizer);
    hr_jinja_free(chat->usual.jinja);
    hr_jinja_free(chat->with_tools.jinja);
    json_decref(chat->usual.source);
    json_decref(chat->with_tools.source);
    json_decref(chat->named_tokens);
    json_decref(chat->template_args);
    hr_tokens_free(&chat->closing);
    free(chat);
}

const hr_tokenizer *hr_chat_tokenizer(const hr_chat *chat) {
    return chat->tokenizer;
}

bool hr_chat_has_template(const hr_chat *chat) {
    return chat->usual.source || chat->with_tools.source;
}

const char *hr_chat_template_source(const hr_chat *chat, bool with_tools) {
    return json_string_value(with_tools ? chat->with_tools.source : chat->usual.source);
}

int32_t hr_chat_named_token(const hr_chat *chat, const char *name) {
    const char *token = hr_json_string_at(chat->named_tokens, name);
    return token ? hr_tokenizer_find(chat->tokenizer, token) : -1;
}

int32_t hr_chat_turn_end(const hr_chat *chat) {
    return chat->closing.count ? chat->closing.ids[chat->closing.count - 1] : -1;
}
