// A built-in environment's opening messages, made from a row of data.
#ifndef HR_ENV_PROMPT_H
#define HR_ENV_PROMPT_H

#include "env/options.h"

// Each may be NULL.
typedef struct {
    // Jinja over the row's columns: the text of the user's message, or a list of messages whose
    // contents are templates. It may also be just the name of a column that holds text or
    // messages. Without it, the row's `prompt`, `question`, `problem` or `messages`.
    const json_t *prompt;
    const char *system; // a template too; it replaces a system message that the row brings
} hr_prompt_options;

// The rows of an options table for a struct with the member `hr_prompt_options prompt`.
#define HR_PROMPT_OPTIONS(type)                                                                    \
    {"prompt", HR_OPTION_VALUE, .offset = offsetof(type, prompt.prompt)}, {                        \
        "system", HR_OPTION_TEXT, .offset = offsetof(type, prompt.system)                          \
    }

typedef struct hr_prompt hr_prompt;

// The options must outlive the prompt.
bool hr_prompt_open(hr_prompt **out, const hr_prompt_options *options, hr_error *err);
// Accepts NULL.
void hr_prompt_close(hr_prompt *prompt);
// `variables`, an object or NULL, adds to the columns. A missing row or column is an error that
// lists the columns there are. The caller owns *messages.
bool hr_prompt_render(const hr_prompt *prompt, const json_t *row, const json_t *variables,
                      json_t **messages, hr_error *err);
// Only the text of the system message, which the prompt must have. The caller owns *text.
bool hr_prompt_render_system(const hr_prompt *prompt, const json_t *row, json_t **text,
                             hr_error *err);

#endif
