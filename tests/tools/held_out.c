// Usage: held_out RUN
// Lets another engine play the episodes that `eval` plays. It first prints the run's settings, and
// then answers each JSON line of standard input with the environment's reply:
//   {"episode"}                       starts that episode
//   {"episode","text","cut","last"}   takes a turn, whose tool calls are read from the text
#include "print.h"
#include "task/agent/agent.h"
#include "task/common/source.h"
#include "task/tasks.h"
#include "text/toolcall.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct {
    hr_run_config config;
    hr_task_source tasks;
    hr_env *env;
    json_t *tools; // of the episode that was started last
} table;

static bool open_table(table *self, const char *run, hr_error *err) {
    if (!hr_run_config_open_saved(&self->config, run, hr_tasks, err))
        return false;
    const hr_agent_settings *settings = hr_agent_settings_of(&self->config);
    if (!hr_task_source_open(&self->tasks, &self->config, HR_SPLIT_EVAL, 0, err) ||
        !hr_environment_open(&self->env, &settings->env, self->tasks.rows != NULL, err))
        return false;
    print(json_pack("{s:I,s:I}", "max_turns", (json_int_t)settings->env.max_turns, "max_tokens",
                    (json_int_t)settings->max_tokens));
    return true;
}

static bool start(table *self, int64_t episode, hr_error *err) {
    uint64_t seed;
    json_t *row;
    bool ok =
        hr_task_source_get(&self->tasks, episode, &seed, &row, err) &&
        hr_env_reset(
            self->env,
            &(hr_env_start){.id = episode, .seed = seed, .split = HR_SPLIT_EVAL, .task = row}, err);
    json_decref(row);
    return ok;
}

static bool take_turn(table *self, int64_t episode, const json_t *order, hr_error *err) {
    const json_t *text = json_object_get(order, "text");
    json_t *message;
    if (!hr_message_from_text(json_string_value(text), json_string_length(text), self->tools,
                              &message, err))
        return false;
    const char *reason = json_is_true(json_object_get(order, "cut")) ? "length"
                         : json_object_get(message, "tool_calls")    ? "tool_calls"
                                                                     : "stop";
    bool ok = hr_env_step(self->env, episode,
                          &(hr_env_turn){.message = message,
                                         .finish_reason = reason,
                                         .last = json_is_true(json_object_get(order, "last"))},
                          err);
    json_decref(message);
    return ok;
}

static bool answer(table *self, const json_t *order, hr_error *err) {
    int64_t episode = json_integer_value(json_object_get(order, "episode"));
    bool turn = hr_json_string_at(order, "text");
    hr_env_reply reply = {.outcome = HR_ENV_NOTHING};
    if (!(turn ? take_turn(self, episode, order, err) : start(self, episode, err)))
        return false;
    while (reply.outcome == HR_ENV_NOTHING)
        if (!hr_env_poll(self->env, 1, &reply, err))
            return false;
    if (reply.outcome != HR_ENV_REPLY)
        return hr_fail(err, "the environment failed episode %lld", (long long)episode);
    if (!turn) {
        json_decref(self->tools);
        self->tools = json_incref(reply.tools);
    }
    print(json_pack("{s:O,s:O?,s:f,s:b,s:b}", "messages", reply.messages, "tools", self->tools,
                    "reward", reply.reward, "done", reply.done, "success",
                    reply.success == HR_SUCCESS_YES));
    return true;
}

int main(int argc, char **argv) {
    table self = {0};
    hr_error err;
    bool ok = argc == 2 ? open_table(&self, argv[1], &err) : hr_reject(&err, "usage: held_out RUN");
    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t size; ok && (size = getline(&line, &capacity, stdin)) > 0;) {
        json_t *order = NULL;
        ok = hr_json_parse(line, (size_t)size, &order, &err) && answer(&self, order, &err);
        json_decref(order);
    }
    if (!ok)
        fprintf(stderr, "%s\n", err.message);
    free(line);
    json_decref(self.tools);
    hr_env_close(self.env);
    hr_task_source_close(&self.tasks);
    hr_run_config_close(&self.config);
    return ok ? 0 : (int)err.status;
}
