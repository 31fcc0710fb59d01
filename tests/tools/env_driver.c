// Usage: env_driver FOLDER TIMEOUT COMMAND...
//        env_driver FOLDER TIMEOUT --env JSON      with the `env` section of a config
// Makes one call on an hr_env for each JSON line of standard input, and prints one line for each:
//   {"call":"reset","id","seed","eval"?,"task"?,"group"?,"group_size"?}
//   {"call":"step","id","message","last"?}
//   {"call":"close","id"}                            {"call":"poll","wait"}
#include "env/env.h"
#include "print.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static json_t *describe_error(const hr_error *err) {
    return json_pack("{s:s,s:i}", "error", err->message, "status", (int)err->status);
}

static json_t *describe_reply(const hr_env_reply *reply) {
    json_int_t id = reply->id;
    if (reply->outcome == HR_ENV_NOTHING)
        return json_object();
    if (reply->outcome == HR_ENV_FAILED)
        return json_pack("{s:I,s:s}", "id", id, "failed", reply->reason);
    json_t *success = reply->success == HR_SUCCESS_UNKNOWN
                          ? json_null()
                          : json_boolean(reply->success == HR_SUCCESS_YES);
    return json_pack("{s:I,s:O,s:O?,s:f,s:b,s:o,s:O*}", "id", id, "messages", reply->messages,
                     "tools", reply->tools, "reward", reply->reward, "done", reply->done, "success",
                     success, "rewards", reply->rewards);
}

static json_t *perform(hr_env *env, const json_t *order) {
    const char *call = hr_json_string_at(order, "call");
    int64_t id = json_integer_value(json_object_get(order, "id"));
    bool last = json_is_true(json_object_get(order, "last")), ok = true;
    hr_env_reply reply = {0};
    hr_error err;
    hr_env_start start = {
        .id = id,
        .group = json_integer_value(json_object_get(order, "group")),
        .group_size = (int)json_integer_value(json_object_get(order, "group_size")),
        .seed = (uint64_t)json_integer_value(json_object_get(order, "seed")),
        .split = json_object_get(order, "eval") ? HR_SPLIT_EVAL : HR_SPLIT_TRAIN,
        .task = json_object_get(order, "task"),
    };
    hr_env_turn turn = {.message = json_object_get(order, "message"),
                        .finish_reason = last ? "length" : "stop",
                        .last = last};
    if (strcmp(call, "reset") == 0)
        ok = hr_env_reset(env, &start, &err);
    else if (strcmp(call, "step") == 0)
        ok = hr_env_step(env, id, &turn, &err);
    else if (strcmp(call, "poll") == 0)
        ok = hr_env_poll(env, json_number_value(json_object_get(order, "wait")), &reply, &err);
    else
        hr_env_close_episode(env, id);
    return ok ? describe_reply(&reply) : describe_error(&err);
}

static void read_section(hr_env_config *config, const json_t *section, const char *command[16]) {
    const json_t *words = json_object_get(section, "command");
    for (size_t i = 0; i < 15; i++)
        command[i] = json_string_value(json_array_get(words, i));
    config->command = words ? command : NULL;
    config->name = hr_json_string_at(section, "name");
    config->openenv = hr_json_string_at(section, "openenv");
    config->python = json_object_get(section, "python");
    config->mcp = json_object_get(section, "mcp");
    config->options = json_object_get(section, "options");
    config->max_output = (size_t)json_integer_value(json_object_get(section, "max_output"));
}

int main(int argc, char **argv) {
    if (argc < 3)
        return HR_BAD_INPUT;
    // Stands for a descriptor that some library opened without O_CLOEXEC.
    (void)open(argv[0], O_RDONLY);
    hr_env_config config = {.folder = argv[1],
                            .timeout = strtod(argv[2], NULL),
                            .command = (const char *const *)argv + 3};
    const char *command[16] = {0};
    json_t *section =
        argc == 5 && strcmp(argv[3], "--env") == 0 ? json_loads(argv[4], 0, NULL) : NULL;
    if (section)
        read_section(&config, section, command);
    hr_env *env;
    hr_error err;
    bool ok = hr_env_open(&env, &config, &err);
    json_decref(section);
    print(ok ? json_object() : describe_error(&err));
    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t size; ok && (size = getline(&line, &capacity, stdin)) > 0;) {
        json_t *order;
        ok = hr_json_parse(line, (size_t)size, &order, &err);
        print(ok ? perform(env, order) : describe_error(&err));
        json_decref(order);
    }
    free(line);
    hr_env_close(env);
    return 0;
}
