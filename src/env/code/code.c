// The model writes Python that must pass a row's tests, and may try again while turns remain.
#include "base/pool.h"
#include "env/builtin.h"
#include "env/code/fence.h"
#include "env/code/problem.h"
#include "env/code/sandbox.h"
#include "env/prompt.h"
#include "env/row.h"

#include <stdlib.h>

enum { REWARD_ALL, REWARD_SHARE };

typedef struct {
    hr_prompt_options prompt;
    hr_code_columns columns;
    hr_sandbox_options sandbox;
    int reward;
    int64_t jobs;
} code_options;

#define FIELD(name) offsetof(code_options, name)

static const hr_option option_table[] = {
    HR_PROMPT_OPTIONS(code_options),
    {"tests", HR_OPTION_TEXT, .offset = FIELD(columns.tests)},
    {"setup", HR_OPTION_TEXT, .offset = FIELD(columns.setup)},
    {"entry_point", HR_OPTION_TEXT, .offset = FIELD(columns.entry_point)},
    {"show_tests", HR_OPTION_FLAG, .offset = FIELD(columns.show_tests)},
    {"reward", HR_OPTION_CHOICE, FIELD(reward),
     .choices = (const char *const[]){"all", "share", NULL}},
    {"python", HR_OPTION_TEXT, .offset = FIELD(sandbox.python)},
    {"seconds", HR_OPTION_NUMBER, FIELD(sandbox.seconds), 0.2, .max = 3600},
    {"memory_mb", HR_OPTION_COUNT, FIELD(sandbox.memory_mb), 64, .max = 1 << 20},
    {"jobs", HR_OPTION_COUNT, FIELD(jobs), 1, .max = 64},
};

typedef struct {
    code_options options;
    hr_prompt *prompt;
    hr_sandbox sandbox;
    hr_row_faults faults;
} examiner;

typedef struct {
    const examiner *owner;
    hr_buf problem;
} exercise;

static void close_examiner(void *shared) {
    examiner *self = shared;
    hr_prompt_close(self->prompt);
    hr_sandbox_close(&self->sandbox);
    free(self);
}

static bool open_examiner(void **shared, const json_t *options, const char *folder, hr_error *err) {
    examiner *self = calloc(1, sizeof *self);
    if (!self)
        return hr_no_memory(err);
    int cores = hr_core_count();
    self->options = (code_options){.columns.show_tests = true,
                                   .sandbox = {.seconds = 3, .memory_mb = 512},
                                   .jobs = cores < 8 ? cores : 8};
    if (!hr_options_read(options, "code", option_table, HR_COUNT(option_table), &self->options,
                         err) ||
        !hr_prompt_open(&self->prompt, &self->options.prompt, err) ||
        !hr_sandbox_open(&self->sandbox, &self->options.sandbox, folder, err)) {
        close_examiner(self);
        return false;
    }
    *shared = self;
    return true;
}

static json_t *reset(void *shared, void **episode, const hr_env_start *start) {
    examiner *self = shared;
    exercise *task = *episode = calloc(1, sizeof *task);
    if (!task)
        return NULL;
    task->owner = self;
    json_t *worded, *messages;
    hr_error err;
    bool ok =
        hr_code_problem_read(&self->options.columns, start->task, &task->problem, &worded, &err) &&
        hr_prompt_render(self->prompt, self->options.prompt.prompt ? start->task : worded, NULL,
                         &messages, &err);
    json_decref(worded);
    if (!ok)
        return hr_row_fault(&self->faults, start, &err);
    self->faults.some_row_worked = true;
    return json_pack("{so}", "messages", messages);
}

// Only the last attempt is scored, so that failing first earns nothing.
static json_t *score(const hr_verdict *verdict, int reward) {
    bool success = verdict->passed == verdict->total;
    double share = (double)verdict->passed / (double)verdict->total;
    return json_pack("{sf sb sb s{sf}}", "reward", reward == REWARD_SHARE ? share : success,
                     "success", success, "done", true, "rewards", "tests_passed", share);
}

static json_t *ask_again(const hr_verdict *verdict) {
    hr_buf text = {0};
    hr_buf_append(&text, hr_buf_text(&verdict->feedback), verdict->feedback.size);
    hr_buf_puts(&text, "\n\nFix the code, and give all of it again.");
    json_t *reply = text.failed ? NULL
                                : json_pack("{s[{ss so}]}", "messages", "role", "user", "content",
                                            hr_json_text(text.data, text.size));
    hr_buf_free(&text);
    return reply;
}

static json_t *step(void *episode, const hr_env_turn *turn, const atomic_bool *abandoned) {
    const exercise *task = episode;
    const json_t *content = json_object_get(turn->message, "content");
    hr_buf code = {0};
    if (json_is_string(content))
        hr_code_extract(&code, json_string_value(content), json_string_length(content));
    hr_verdict verdict = {0};
    hr_error err;
    json_t *reply;
    if (!hr_buf_check(&code, &err) ||
        !hr_sandbox_judge_code(&task->owner->sandbox, task->problem.data, &code, abandoned,
                               &verdict, &err))
        reply = hr_builtin_error(&err, false);
    else if (turn->last || verdict.passed == verdict.total)
        reply = score(&verdict, task->owner->options.reward);
    else
        reply = ask_again(&verdict);
    hr_buf_free(&verdict.feedback);
    hr_buf_free(&code);
    return reply;
}

static void free_exercise(void *episode) {
    hr_buf_free(&((exercise *)episode)->problem);
    free(episode);
}

static int count_jobs(const void *shared) {
    return (int)((const examiner *)shared)->options.jobs;
}

const hr_builtin_env hr_code_env = {.name = "code",
                                    .open = open_examiner,
                                    .close = close_examiner,
                                    .reset = reset,
                                    .step = step,
                                    .free_episode = free_exercise,
                                    .threads = count_jobs};
