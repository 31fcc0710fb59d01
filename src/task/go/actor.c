// Turns the games of a source into groups for the store.
#include "base/clock.h"
#include "task/go/exchange/data.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    const hr_go_source *calls;
    void *source;
    hr_go_network network;
    hr_named_sums curves;
} actor;

static bool open_actor(void **out, const hr_run_config *config, hr_team *team, size_t *bytes,
                       hr_error *err) {
    actor *self = *out = calloc(1, sizeof *self);
    if (!self)
        return hr_no_memory(err);
    self->calls =
        ((const hr_go_settings *)config->task_settings)->data ? &hr_go_reading : &hr_go_selfplay;
    if (!hr_go_open_start(&self->network, config, err) ||
        !self->calls->open(&self->source, config, &self->network, team, bytes, err))
        return false;
    *bytes += self->network.weights.size;
    return true;
}

static bool load(void *opaque, hr_error *err) {
    actor *self = opaque;
    return self->calls->load(self->source, err);
}

static void close_actor(void *opaque) {
    actor *self = opaque;
    if (self->source)
        self->calls->close(self->source);
    hr_go_network_free(&self->network);
    hr_named_sums_free(&self->curves);
    free(self);
}

static bool set_weights(void *opaque, const hr_buf *weights, int64_t step, hr_error *err) {
    actor *self = opaque;
    return !self->calls->set_weights || self->calls->set_weights(self->source, weights, step, err);
}

static bool has_room(void *opaque) {
    actor *self = opaque;
    return self->calls->has_room(self->source);
}

static bool start(void *opaque, int64_t group, hr_error *err) {
    actor *self = opaque;
    return self->calls->start(self->source, group, err);
}

static bool advance(void *opaque, double max_wait, bool *worked, hr_error *err) {
    actor *self = opaque;
    *worked = false;
    if (!self->calls->advance(self->source, worked, err))
        return false;
    if (!*worked)
        hr_sleep(max_wait);
    return true;
}

static bool collect(void *opaque, hr_group_header *header, hr_buf *record, bool *finished,
                    hr_error *err) {
    actor *self = opaque;
    const hr_go_episode *episode = NULL;
    int64_t id = 0;
    self->curves.count = 0;
    if (!self->calls->collect(self->source, &episode, &id, &self->curves, err))
        return false;
    *finished = episode != NULL;
    if (!episode)
        return true;
    int64_t samples = hr_go_episode_samples(episode);
    size_t turns = episode->record.count;
    float outcome = hr_go_episode_outcome(episode);
    *header = (hr_group_header){.id = id,
                                .episodes = 1,
                                .verdict = samples ? HR_VERDICT_USABLE : HR_VERDICT_NO_SIGNAL,
                                .lowest_reward = isnan(outcome) ? 0 : outcome,
                                .highest_reward = isnan(outcome) ? 0 : outcome,
                                .cut = turns > 0 && isnan(outcome),
                                .sampled_tokens = samples,
                                .named = &self->curves};
    return hr_named_sums_add(&self->curves, "game/length", (double)turns, 1, err) &&
           (isnan(outcome) ||
            hr_named_sums_add(&self->curves, "game/black_wins", (1 + outcome) / 2, 1, err)) &&
           hr_go_episode_encode(episode, record, err);
}

const hr_actor_calls hr_go_actor = {.open = open_actor,
                                    .load = load,
                                    .close = close_actor,
                                    .set_weights = set_weights,
                                    .has_room = has_room,
                                    .start = start,
                                    .advance = advance,
                                    .collect = collect};
