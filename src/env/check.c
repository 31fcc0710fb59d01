// Rows with a prompt and an answer. The model's one turn is right or wrong.
#include "env/answer.h"
#include "env/builtin.h"
#include "env/prompt.h"
#include "env/row.h"

#include <stdlib.h>

typedef struct {
    hr_prompt_options prompt;
    hr_answer_options answer;
} check_options;

static const hr_option option_table[] = {HR_PROMPT_OPTIONS(check_options),
                                         HR_ANSWER_OPTIONS(check_options)};

typedef struct {
    hr_prompt *prompt;
    hr_matcher *matcher;
    hr_row_faults faults;
} checker;

typedef struct {
    const hr_matcher *matcher;
    json_t *expected;
} question;

static void close_checker(void *shared) {
    checker *self = shared;
    hr_prompt_close(self->prompt);
    hr_matcher_close(self->matcher);
    free(self);
}

static bool open_checker(void **shared, const json_t *options, const char *folder, hr_error *err) {
    (void)folder;
    checker *self = calloc(1, sizeof *self);
    if (!self)
        return hr_no_memory(err);
    check_options chosen = {0};
    if (!hr_options_read(options, "check", option_table, HR_COUNT(option_table), &chosen, err) ||
        !hr_prompt_open(&self->prompt, &chosen.prompt, err) ||
        !hr_matcher_open(&self->matcher, &chosen.answer, err)) {
        close_checker(self);
        return false;
    }
    *shared = self;
    return true;
}

static json_t *reset(void *shared, void **episode, const hr_env_start *start) {
    checker *self = shared;
    question *asked = *episode = calloc(1, sizeof *asked);
    if (!asked)
        return NULL;
    asked->matcher = self->matcher;
    json_t *messages;
    hr_error err;
    if (!hr_matcher_expect_row(self->matcher, start->task, &asked->expected, &err) ||
        !hr_prompt_render(self->prompt, start->task, NULL, &messages, &err))
        return hr_row_fault(&self->faults, start, &err);
    self->faults.some_row_worked = true;
    return json_pack("{so}", "messages", messages);
}

static json_t *step(void *episode, const hr_env_turn *turn, const atomic_bool *abandoned) {
    (void)abandoned;
    const question *asked = episode;
    bool right = hr_matcher_accepts_turn(asked->matcher, asked->expected, turn);
    return json_pack("{sf sb sb}", "reward", right ? 1.0 : 0.0, "success", right, "done", true);
}

static void free_question(void *episode) {
    json_decref(((question *)episode)->expected);
    free(episode);
}

const hr_builtin_env hr_check_env = {.name = "check",
                                     .open = open_checker,
                                     .close = close_checker,
                                     .reset = reset,
                                     .step = step,
                                     .free_episode = free_question};
