// The user's Python code, served by the program headrace.host (python/headrace/host/server.py).
#include "base/log.h"
#include "base/rows/cell.h"
#include "env/interpreter.h"
#include "env/program.h"
#include "env/prompt.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

// The host times each call itself. Our own limit is only for a host that has stopped answering.
static const double HOST_LEEWAY = 10;

enum { KEYS_REMEMBERED = 256, LOGGED_AT_ONCE = 3500 };

typedef struct {
    hr_prompt_options prompt;
    const json_t *arguments;
} python_options;

static const hr_option option_table[] = {
    HR_PROMPT_OPTIONS(python_options),
    {"arguments", HR_OPTION_VALUE, .offset = offsetof(python_options, arguments)},
};

typedef struct {
    void *program;
    hr_env_episodes *episodes;
    json_t *options, *greeting;
    const json_t *template;
    // Each may be NULL. They are apart, as the host adds the system message after a class's reset.
    hr_prompt *prompt, *system;
    bool ready;
} python;

// For the whole process, as each evaluation starts a host that would tell the same again.
static bool is_news(const char *key) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static uint64_t seen[KEYS_REMEMBERED];
    static size_t count;
    uint64_t hash = XXH3_64bits(key, strlen(key));
    pthread_mutex_lock(&lock);
    bool fresh = true;
    for (size_t i = 0; i < KEYS_REMEMBERED; i++)
        fresh &= seen[i] != hash;
    if (fresh)
        seen[count++ % KEYS_REMEMBERED] = hash;
    pthread_mutex_unlock(&lock);
    return fresh;
}

static void log_whole(const char *text) {
    for (const char *prefix = "env.python: "; *text; prefix = "") {
        size_t size = strnlen(text, LOGGED_AT_ONCE);
        const char *line_end = text[size] ? memrchr(text, '\n', size) : NULL;
        if (line_end)
            size = (size_t)(line_end - text);
        hr_log("%s%.*s", prefix, (int)size, text);
        text += size + (line_end != NULL);
    }
}

static void on_notice(void *context, const json_t *object) {
    python *self = context;
    const char *notice = hr_json_string_at(object, "notice");
    const char *text = hr_json_string_at(object, "text"), *key = hr_json_string_at(object, "key");
    if (strcmp(notice, "ready") == 0) {
        self->ready = true;
    } else if (text && strcmp(notice, "refused") == 0) {
        hr_error why;
        hr_error_set(&why, HR_BAD_INPUT, "env.python: %s", text);
        hr_env_episodes_abort(self->episodes, &why);
    } else if (text && key && is_news(key)) {
        log_whole(text);
    }
}

static bool read_config(python *self, const hr_env_config *config, hr_error *err) {
    python_options options = {0};
    self->options = json_deep_copy(config->options);
    if (config->options && !self->options)
        return hr_no_memory(err);
    if (!hr_options_read(self->options, "env.python", option_table, HR_COUNT(option_table),
                         &options, err))
        return false;
    self->template = options.prompt.prompt;
    hr_prompt_options prompt = {.prompt = self->template},
                      system = {.system = options.prompt.system};
    if ((prompt.prompt && !hr_prompt_open(&self->prompt, &prompt, err)) ||
        (system.system && !hr_prompt_open(&self->system, &system, err)))
        return false;
    self->greeting = json_pack(
        "{ss so sf sf sI sI so* sO*}", "op", "open", "python", json_deep_copy(config->python),
        "timeout", config->timeout, "keep_alive", (config->timeout + HOST_LEEWAY) / 8, "max_output",
        (json_int_t)config->max_output, "steps", (json_int_t)config->steps, "columns",
        json_deep_copy(config->columns), "arguments", options.arguments);
    return self->greeting || hr_no_memory(err);
}

// Waiting here reports a mistake in the user's code at start-up.
static bool await_import(python *self, const char *interpreter, hr_error *err) {
    while (!self->ready && self->episodes->fatal.status == HR_OK) {
        const char *how = hr_program_last_exit(self->program);
        if (how) {
            hr_error_set(err, HR_BAD_INPUT,
                         "env.python: %s %s before it could load your code. It must be Python "
                         "3.11 or later, with the package headrace: run `%s -m pip install .` in "
                         "Headrace's source folder, or name another with HEADRACE_PYTHON",
                         interpreter, how, interpreter);
            return false;
        }
        hr_env_program_kind.wait(self->program, 0.05);
    }
    if (!self->ready)
        *err = self->episodes->fatal;
    return self->ready;
}

static bool open_python(void **out, const hr_env_config *config, hr_env_episodes *episodes,
                        hr_error *err) {
    if (!(config->timeout > 0))
        return hr_reject(err, "env.timeout is %g, but must be above 0", config->timeout);
    python *self = *out = calloc(1, sizeof *self);
    if (!self)
        return hr_no_memory(err);
    self->episodes = episodes;
    if (!read_config(self, config, err))
        return false;
    hr_interpreter interpreter;
    hr_interpreter_find(&interpreter);
    hr_env_config host = {.command = interpreter.words,
                          .folder = config->folder,
                          .timeout = config->timeout + HOST_LEEWAY};
    hr_program_dialect dialect = {
        .key = "env.python needs Python 3.11 or later, on PATH or in HEADRACE_PYTHON",
        .greeting = self->greeting,
        .wants_tokens = true,
        .notice = on_notice,
        .context = self};
    return hr_program_open(&self->program, &host, &dialect, episodes, err) &&
           await_import(self, interpreter.python.text, err);
}

static void close_python(void *opaque) {
    python *self = opaque;
    if (self->program)
        hr_env_program_kind.close(self->program);
    hr_prompt_close(self->prompt);
    hr_prompt_close(self->system);
    json_decref(self->greeting);
    json_decref(self->options);
    free(self);
}

// Text stays text, as rewards then get completions as text too.
static bool set_prompt(const python *self, json_t *row, hr_error *err) {
    if (!self->prompt)
        return hr_cell_decode_messages(row, "prompt", err);
    json_t *messages;
    if (!hr_prompt_render(self->prompt, json_object_size(row) ? row : NULL, NULL, &messages, err))
        return false;
    const char *source = json_string_value(self->template);
    json_t *text = json_object_get(json_array_get(messages, 0), "content");
    const json_t *column = source ? json_object_get(row, source) : NULL;
    bool is_text = source && (!column || json_equal(column, text));
    bool ok = json_object_set(row, "prompt", is_text ? text : messages) == 0;
    json_decref(messages);
    return ok || hr_no_memory(err);
}

static bool reset(void *opaque, hr_env_episode *episode, const hr_env_start *start) {
    python *self = opaque;
    json_t *row = json_is_object(start->task) ? json_copy((json_t *)start->task) : json_object();
    json_t *system = NULL;
    hr_error problem;
    bool ok = row != NULL;
    if (ok && set_prompt(self, row, &problem) &&
        (!self->system || hr_prompt_render_system(self->system, start->task, &system, &problem))) {
        json_t *more = json_pack("{sO sO* sI}", "task", row, "system", system, "step",
                                 (json_int_t)start->step);
        ok = more && hr_program_reset(self->program, episode, start, more);
        json_decref(more);
    } else if (ok) {
        hr_env_episodes_fail(self->episodes, episode, "%s", problem.message);
    }
    json_decref(system);
    json_decref(row);
    return ok;
}

static void *program_of(void *opaque) {
    return ((python *)opaque)->program;
}

static bool step(void *self, hr_env_episode *episode, const hr_env_turn *turn) {
    return hr_env_program_kind.step(program_of(self), episode, turn);
}

static void release(void *self, hr_env_episode *episode) {
    hr_env_program_kind.release(program_of(self), episode);
}

static void await_replies(void *self, double seconds) {
    hr_env_program_kind.wait(program_of(self), seconds);
}

static void restart(void *self) {
    hr_env_program_kind.restart(program_of(self));
}

static void explain(void *self, hr_error *err) {
    hr_env_program_kind.explain(program_of(self), err);
}

const hr_env_kind hr_env_python_kind = {.open = open_python,
                                        .close = close_python,
                                        .reset = reset,
                                        .step = step,
                                        .release = release,
                                        .wait = await_replies,
                                        .restart = restart,
                                        .explain = explain};
