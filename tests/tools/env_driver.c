// Usage: env_driver FOLDER TIMEOUT COMMAND...
// Makes one call on an hr_env for each JSON line of standard input, and prints one line for each:
//   {"call":"reset","id","seed","eval"?,"task"?}     {"call":"step","id","message","last"?}
//   {"call":"close","id"}                            {"call":"poll","wait"}
#include "env/env.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void print(json_t *value) {
    hr_buf line = {0};
    hr_json_append(&line, value);
    puts(hr_buf_text(&line));
    fflush(stdout);
    hr_buf_free(&line);
    json_decref(value);
}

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
    return json_pack("{s:I,s:O,s:O?,s:f,s:b,s:o}", "id", id, "messages", reply->messages, "tools",
                     reply->tools, "reward", reply->reward, "done", reply->done, "success",
                     success);
}

static json_t *perform(hr_env *env, const json_t *order) {
    const char *call = hr_json_string_at(order, "call");
    int64_t id = json_integer_value(json_object_get(order, "id"));
    bool last = json_is_true(json_object_get(order, "last")), ok = true;
    hr_env_reply reply = {0};
    hr_error err;
    if (strcmp(call, "reset") == 0)
        ok = hr_env_reset(env, id, (uint64_t)json_integer_value(json_object_get(order, "seed")),
                          json_object_get(order, "eval") ? HR_SPLIT_EVAL : HR_SPLIT_TRAIN,
                          json_object_get(order, "task"), &err);
    else if (strcmp(call, "step") == 0)
        ok = hr_env_step(env, id, json_object_get(order, "message"), last ? "length" : "stop", last,
                         &err);
    else if (strcmp(call, "poll") == 0)
        ok = hr_env_poll(env, json_number_value(json_object_get(order, "wait")), &reply, &err);
    else
        hr_env_close_episode(env, id);
    return ok ? describe_reply(&reply) : describe_error(&err);
}

int main(int argc, char **argv) {
    if (argc < 3)
        return HR_BAD_INPUT;
    // Stands for a descriptor that some library opened without O_CLOEXEC.
    (void)open(argv[0], O_RDONLY);
    hr_env_config config = {.folder = argv[1],
                            .timeout = strtod(argv[2], NULL),
                            .command = (const char *const *)argv + 3};
    hr_env *env;
    hr_error err;
    bool ok = hr_env_open(&env, &config, &err);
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
