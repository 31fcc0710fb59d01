#include "env/prompt.h"

#include "base/rows/cell.h"
#include "env/row.h"
#include "text/chat_turns.h"
#include "text/jinja/jinja.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

struct hr_prompt {
    hr_prompt_options options;
    hr_jinja *system;
    size_t count;
    hr_jinja *contents[]; // of each message of options.prompt; NULL where that is not text
};

static bool are_messages(const json_t *list) {
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!hr_json_string_at(json_array_get(list, i), "role"))
            return false;
    return json_array_size(list) > 0;
}

static const json_t *source_of(const json_t *prompt, size_t index) {
    return json_is_string(prompt) ? prompt
                                  : json_object_get(json_array_get(prompt, index), "content");
}

bool hr_prompt_open(hr_prompt **out, const hr_prompt_options *options, hr_error *err) {
    *out = NULL;
    const json_t *prompt = options->prompt;
    if (prompt && !json_is_string(prompt) && !are_messages(prompt))
        return hr_reject(err, "env.options.prompt must be text in quotes, such as \"Solve: {{ "
                              "question }}\", or a list of messages with `role` and `content`");
    size_t count = json_is_string(prompt) ? 1 : json_array_size(prompt);
    hr_prompt *self = calloc(1, sizeof *self + count * sizeof(hr_jinja *));
    if (!self)
        return hr_no_memory(err);
    self->options = *options;
    self->count = count;
    bool ok = !options->system || hr_jinja_compile(&self->system, "env.options.system",
                                                   options->system, strlen(options->system), err);
    for (size_t i = 0; ok && i < count; i++) {
        const json_t *source = source_of(prompt, i);
        ok = !json_is_string(source) ||
             hr_jinja_compile(&self->contents[i], "env.options.prompt", json_string_value(source),
                              json_string_length(source), err);
    }
    if (ok)
        *out = self;
    else
        hr_prompt_close(self);
    return ok;
}

void hr_prompt_close(hr_prompt *prompt) {
    if (!prompt)
        return;
    hr_jinja_free(prompt->system);
    for (size_t i = 0; i < prompt->count; i++)
        hr_jinja_free(prompt->contents[i]);
    free(prompt);
}

// One rendering.
typedef struct {
    const json_t *row;
    json_t *variables, *messages;
} draft;

static bool add_message(draft *self, const char *role, json_t *content, hr_error *err) {
    json_t *message = json_pack("{ss so}", "role", role, "content", content);
    return json_array_append_new(self->messages, message) == 0 || hr_no_memory(err);
}

static bool fill(const draft *self, const hr_jinja *template, json_t **content, hr_error *err) {
    hr_buf text = {0};
    bool ok = hr_jinja_render_strictly(template, self->variables, (double)time(NULL), &text, err) ||
              hr_row_explain(self->row, err);
    *content = ok ? hr_json_text(hr_buf_text(&text), text.size) : NULL;
    hr_buf_free(&text);
    return ok;
}

static bool is_blank(const json_t *text) {
    return json_is_string(text) &&
           strspn(json_string_value(text), " \t\r\n") == json_string_length(text);
}

// A conversation from a supervised set ends with the answer, which the model must not be shown.
static bool add_conversation(draft *self, const char *name, const json_t *list, hr_error *err) {
    size_t count = json_array_size(list);
    while (count && hr_message_is_from(json_array_get(list, count - 1), "assistant"))
        count--;
    if (!count)
        return hr_reject(err, "the column `%s` has only the assistant's messages", name);
    for (size_t i = 0; i < count; i++)
        if (json_array_append_new(self->messages, json_deep_copy(json_array_get(list, i))) != 0)
            return hr_no_memory(err);
    return true;
}

static bool add_value(draft *self, const char *name, const json_t *value, hr_error *err) {
    if (are_messages(value))
        return add_conversation(self, name, value, err);
    if (!json_is_string(value) || is_blank(value))
        return hr_reject(err,
                         "the column `%s` must hold the prompt, as text or as messages with a "
                         "`role`, but %s; mend the row, or set env.options.prompt to a template",
                         name, is_blank(value) || json_is_null(value) ? "is empty" : "does not");
    return add_message(self, "user", json_deep_copy(value), err);
}

static bool add_column(draft *self, const char *name, hr_error *err) {
    json_t *copy = json_copy((json_t *)self->row);
    bool ok = (copy || hr_no_memory(err)) && hr_cell_decode_messages(copy, name, err) &&
              add_value(self, name, json_object_get(copy, name), err);
    json_decref(copy);
    return ok;
}

static bool add_usual_column(draft *self, hr_error *err) {
    static const char *const names[] = {"prompt", "question", "problem", "messages"};
    for (size_t i = 0; i < HR_COUNT(names); i++) {
        const json_t *value = json_object_get(self->row, names[i]);
        if (value && !json_is_null(value))
            return add_column(self, names[i], err);
    }
    hr_error_set(err, HR_BAD_INPUT,
                 "there is no column `prompt` or `question`, and no template such as "
                 "env.options.prompt: \"{{ COLUMN }}\"");
    return hr_row_explain(self->row, err);
}

static bool has_tags(const char *source) {
    return strstr(source, "{{") || strstr(source, "{%");
}

// Python's {column} would reach the model as it stands, the same for every row.
static bool refuse_single_braces(const draft *self, const char *source, hr_error *err) {
    for (const char *at = source; !has_tags(source) && (at = strchr(at, '{'));) {
        size_t size = strcspn(++at, "{}");
        if (at[size] == '}' && json_object_getn(self->row, at, size))
            return hr_reject(err,
                             "env.options.prompt has {%.*s}; a column takes two braces: {{ %.*s }}",
                             (int)size, at, (int)size, at);
    }
    return true;
}

static bool add_text(draft *self, const hr_prompt *prompt, hr_error *err) {
    const char *source = json_string_value(prompt->options.prompt);
    if (json_object_get(self->row, source))
        return add_column(self, source, err);
    if (self->row && !has_tags(source) && !strpbrk(source, " \n{")) {
        hr_error_set(err, HR_BAD_INPUT, "env.options.prompt is `%.100s`, which is no column",
                     source);
        return hr_row_explain(self->row, err);
    }
    json_t *content;
    if (!refuse_single_braces(self, source, err) || !fill(self, prompt->contents[0], &content, err))
        return false;
    bool blank = is_blank(content);
    return add_message(self, "user", content, err) &&
           (!blank || hr_reject(err, "env.options.prompt gives no text for this row"));
}

static bool add_list(draft *self, const hr_prompt *prompt, hr_error *err) {
    for (size_t i = 0; i < prompt->count; i++) {
        json_t *message = json_deep_copy(json_array_get(prompt->options.prompt, i)), *content;
        if (json_array_append_new(self->messages, message) != 0)
            return hr_no_memory(err);
        if (!prompt->contents[i])
            continue;
        if (!refuse_single_braces(self, hr_json_string_at(message, "content"), err) ||
            !fill(self, prompt->contents[i], &content, err))
            return false;
        if (json_object_set_new(message, "content", content) != 0)
            return hr_no_memory(err);
    }
    return true;
}

static bool add_all(draft *self, const hr_prompt *prompt, hr_error *err) {
    json_t *system;
    if (prompt->system &&
        !(fill(self, prompt->system, &system, err) && add_message(self, "system", system, err)))
        return false;
    const json_t *source = prompt->options.prompt;
    if (json_is_array(source))
        return add_list(self, prompt, err);
    if (!(source ? add_text(self, prompt, err) : add_usual_column(self, err)))
        return false;
    if (prompt->system && hr_message_is_from(json_array_get(self->messages, 1), "system"))
        json_array_remove(self->messages, 1);
    return true;
}

static bool open_draft(draft *self, const json_t *row, const json_t *variables, hr_error *err) {
    *self = (draft){json_is_object(row) ? row : NULL, json_object(), json_array()};
    // `row` reaches the columns whose names are no identifiers.
    bool ok = self->variables && self->messages &&
              (!self->row || (json_object_set(self->variables, "row", (json_t *)row) == 0 &&
                              json_object_update(self->variables, (json_t *)row) == 0)) &&
              (!variables || json_object_update(self->variables, (json_t *)variables) == 0);
    return ok || hr_no_memory(err);
}

static void close_draft(draft *self) {
    json_decref(self->variables);
    json_decref(self->messages);
}

bool hr_prompt_render(const hr_prompt *prompt, const json_t *row, const json_t *variables,
                      json_t **messages, hr_error *err) {
    draft self;
    bool ok = open_draft(&self, row, variables, err) && add_all(&self, prompt, err);
    *messages = ok ? json_incref(self.messages) : NULL;
    close_draft(&self);
    return ok;
}

bool hr_prompt_render_system(const hr_prompt *prompt, const json_t *row, json_t **text,
                             hr_error *err) {
    draft self;
    *text = NULL;
    bool ok = open_draft(&self, row, NULL, err) && fill(&self, prompt->system, text, err);
    close_draft(&self);
    return ok;
}
