// Asks for one sum.
#include "env/builtin.h"

#include <stdlib.h>

static bool open_calculator(void **shared, const json_t *options, hr_error *err) {
    *shared = NULL;
    return json_object_size(options) == 0 || hr_reject(err, "calculator takes no options");
}

static json_t *reset(void *shared, void **episode, uint32_t seed, hr_split split,
                     const json_t *task) {
    (void)shared, (void)split, (void)task;
    long *answer = *episode = malloc(sizeof *answer);
    if (!answer)
        return NULL;
    *answer = seed % 1000 + 1;
    return json_pack("{s:[{s:s,s:o}]}", "messages", "role", "user", "content",
                     json_sprintf("What is %ld + 1?", *answer - 1));
}

static json_t *step(void *episode, const json_t *message, const char *finish_reason, bool last) {
    (void)finish_reason, (void)last;
    const char *content = hr_json_string_at(message, "content");
    bool right = content && strtol(content, NULL, 10) == *(long *)episode;
    return json_pack("{s:b,s:b,s:b}", "reward", right, "success", right, "done", true);
}

const hr_builtin_env hr_calculator_env = {"calculator", open_calculator, free, reset, step, free};
