#include "env/builtin.h"

#include "base/clock.h"
#include "env/kind.h"

#include <stdlib.h>
#include <string.h>

static const hr_builtin_env *const builtins[] = {&hr_calculator_env};

typedef struct {
    const hr_builtin_env *functions;
    void *shared;
    hr_env_episodes *episodes;
} builtin;

static const hr_builtin_env *find_builtin(const char *name, hr_error *err) {
    for (size_t i = 0; i < HR_COUNT(builtins); i++)
        if (strcmp(builtins[i]->name, name) == 0)
            return builtins[i];
    hr_buf names = {0};
    for (size_t i = 0; i < HR_COUNT(builtins); i++)
        hr_buf_printf(&names, "%s%s", i ? ", " : "", builtins[i]->name);
    hr_error_set(err, HR_BAD_INPUT,
                 "env.name: there is no built-in environment '%s' (built in: %s); to run your "
                 "own, set env.command",
                 name, hr_buf_text(&names));
    hr_buf_free(&names);
    return NULL;
}

static bool open_builtin(void **out, const hr_env_config *config, hr_env_episodes *episodes,
                         hr_error *err) {
    const hr_builtin_env *functions = find_builtin(config->name, err);
    if (!functions)
        return false;
    builtin *self = calloc(1, sizeof *self);
    json_t *empty = json_object();
    bool ok = self && empty
                  ? functions->open(&self->shared, config->options ? config->options : empty, err)
                  : hr_no_memory(err);
    json_decref(empty);
    if (!ok) {
        free(self);
        return false;
    }
    self->functions = functions;
    self->episodes = episodes;
    *out = self;
    return true;
}

static void close_builtin(void *opaque) {
    builtin *self = opaque;
    self->functions->close(self->shared);
    free(self);
}

static bool deliver(builtin *self, hr_env_episode *episode, json_t *reply) {
    if (reply)
        hr_env_episodes_answer(self->episodes, episode, reply);
    else
        hr_env_episodes_fail(self->episodes, episode, "out of memory");
    json_decref(reply);
    return true;
}

static bool reset(void *opaque, hr_env_episode *episode, uint32_t seed, hr_split split,
                  const json_t *task) {
    builtin *self = opaque;
    return deliver(self, episode,
                   self->functions->reset(self->shared, &episode->state, seed, split, task));
}

static bool step(void *opaque, hr_env_episode *episode, const json_t *message,
                 const char *finish_reason) {
    builtin *self = opaque;
    return deliver(self, episode,
                   self->functions->step(episode->state, message, finish_reason, episode->last));
}

static void release(void *opaque, hr_env_episode *episode) {
    builtin *self = opaque;
    self->functions->free_episode(episode->state);
}

// Nothing can arrive, but a caller that idles in poll must not spin.
static void idle(void *self, double seconds) {
    (void)self;
    if (seconds > 0)
        hr_sleep(seconds);
}

const hr_env_kind hr_env_builtin_kind = {.open = open_builtin,
                                         .close = close_builtin,
                                         .reset = reset,
                                         .step = step,
                                         .release = release,
                                         .wait = idle};
