// An actor that reads instead of playing. A group's id is its place in the shuffled passes.
#include "task/go/exchange/data.h"

#include <stdlib.h>

typedef struct {
    hr_go_data data;
    hr_go_episode episode;
    int64_t started; // the group, or -1
    bool read;
} reader;

static bool open_reader(void **out, const hr_run_config *config, const hr_go_network *network,
                        hr_team *team, size_t *bytes, hr_error *err) {
    (void)team;
    reader *self = *out = calloc(1, sizeof *self);
    if (!self)
        return hr_no_memory(err);
    self->started = -1;
    *bytes = 0; // the games are in memory by the time that the plan is judged
    return hr_go_data_open(&self->data, config, &network->shape, false, false, err);
}

static bool load(void *source, hr_error *err) {
    (void)source, (void)err;
    return true;
}

static void close_reader(void *source) {
    reader *self = source;
    hr_go_data_close(&self->data);
    hr_go_episode_free(&self->episode);
    free(self);
}

static bool has_room(void *source) {
    return ((reader *)source)->started < 0;
}

static bool start(void *source, int64_t id, hr_error *err) {
    (void)err;
    ((reader *)source)->started = id;
    return true;
}

static bool advance(void *source, bool *worked, hr_error *err) {
    reader *self = source;
    *worked = self->started >= 0 && !self->read;
    if (!*worked)
        return true;
    hr_go_episode_free(&self->episode);
    self->read = hr_go_data_get(&self->data, self->started, &self->episode, err);
    return self->read;
}

static bool collect(void *source, const hr_go_episode **episode, int64_t *id, hr_named_sums *curves,
                    hr_error *err) {
    (void)curves, (void)err;
    reader *self = source;
    *episode = self->read ? &self->episode : NULL;
    *id = self->started;
    if (self->read)
        self->started = -1;
    self->read = false;
    return true;
}

const hr_go_source hr_go_reading = {.open = open_reader,
                                    .load = load,
                                    .close = close_reader,
                                    .has_room = has_room,
                                    .start = start,
                                    .advance = advance,
                                    .collect = collect};
