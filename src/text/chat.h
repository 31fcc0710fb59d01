// Conversations as tokens: a tokenizer with the model's chat template.
// An open chat never changes, so any number of threads may use it at once.
// `messages` is a JSON array of objects, and `tools` an array of schemas or NULL. Neither is kept.
#ifndef HR_TEXT_CHAT_H
#define HR_TEXT_CHAT_H

#include "text/tokenizer.h"

typedef struct hr_chat hr_chat;

typedef struct {
    const char *template_path;   // replaces the model's template; may be NULL
    const json_t *template_args; // further variables for the template, copied; may be NULL
    double time;                 // what strftime_now shows, in seconds since 1970; 0 is now
} hr_chat_options;

// From a Hugging Face folder. `options` may be NULL. A model without a template opens, and
// fails only when it is asked to render.
bool hr_chat_load(hr_chat **out, const char *folder, const hr_chat_options *options, hr_error *err);
// From the parsed tokenizer.json and tokenizer_config.json (or NULL), whose "chat_template" is the
// template. Keeps neither.
bool hr_chat_open(hr_chat **out, const json_t *tokenizer, const json_t *config,
                  const hr_chat_options *options, hr_error *err);
// The same from the bytes of hr_tokenizer_save. The config is the one that the tokenizer was opened
// with; its "added_tokens_decoder", which can be a megabyte, is not read and may be left out.
bool hr_chat_open_saved(hr_chat **out, const void *saved, size_t size, const json_t *config,
                        const hr_chat_options *options, hr_error *err);
void hr_chat_close(hr_chat *chat);

// Owned by the chat.
const hr_tokenizer *hr_chat_tokenizer(const hr_chat *chat);
bool hr_chat_has_template(const hr_chat *chat);
// The source of the usual template, or of the one for tools. NULL if there is no such template.
const char *hr_chat_template_source(const hr_chat *chat, bool with_tools);
// The id of the config's "eos_token", "bos_token", "pad_token" and so on, or -1.
int32_t hr_chat_named_token(const hr_chat *chat, const char *name);
// The special token with which the template ends an assistant's turn, or -1.
// It belongs in the stop set.
int32_t hr_chat_turn_end(const hr_chat *chat);

enum {
    // Ends with the opening of the assistant's next turn.
    HR_CHAT_GENERATION_PROMPT = 1,
    // A special token spelled in the messages or tools is encoded as ordinary text.
    // Without this flag the result is that of transformers' apply_chat_template.
    HR_CHAT_GUARDED = 2,
    // The text keeps its guards, for hr_tokenizer_encode_guarded.
    HR_CHAT_KEEP_GUARDS = 4,
};

// Appends to `text` and to `tokens`. Either may be NULL.
bool hr_chat_render(const hr_chat *chat, const json_t *messages, const json_t *tools,
                    unsigned flags, hr_buf *text, hr_tokens *tokens, hr_error *err);
// The same with further variables for the template, an object or NULL, over the chat's own.
bool hr_chat_render_with(const hr_chat *chat, const json_t *messages, const json_t *tools,
                         const json_t *args, unsigned flags, hr_buf *text, hr_tokens *tokens,
                         hr_error *err);

// Appends the tokens that follow a sampled turn: what is left of the turn's closing, `replies`
// (guarded), and the next generation prompt. `history` ends with the sampled message. `stop` is the
// stop token that was sampled, which the caller has already kept, or -1 if the turn was cut.
bool hr_chat_continue(const hr_chat *chat, const json_t *history, const json_t *tools,
                      const json_t *replies, int32_t stop, hr_tokens *tokens, hr_error *err);

#endif
