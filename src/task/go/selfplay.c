// Games of the network against itself, side by side in a hall.
#include "base/clock.h"
#include "task/go/duel.h"
#include "task/go/hall.h"
#include "task/go/open.h"
#include "task/go/referee.h"
#include "task/go/source.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    hr_go_duel duel;
    int64_t id;
    bool taken; // from its start until it is collected
} game;

// A search keeps the weights that it began with, so there are two sets: the newest, and those that
// some games may still be using.
typedef struct {
    const hr_run_config *config;
    const hr_go_network *network;
    hr_go_hall *hall;
    game *games;
    int count, taken;
    hr_go_mind minds[2];
    int newest;
    int64_t step, updates;
    float *fetched;       // weights that wait for the older mind to fall out of use
    hr_buf published;     // likewise, for an evaluator
    int64_t fetched_step; // or -1
    double counted_at;    // when the speeds were last reported, and at what count
    int64_t counted_evaluations;
} selfplay;

static void take_newest(selfplay *self, int index) {
    hr_go_hall_seat(self->hall, index)->mind = &self->minds[self->newest];
    self->games[index].duel.episode.last_version = self->step;
}

static void searched(void *context, int index, hr_move_report *moves, int count) {
    selfplay *self = context;
    hr_go_seat *seat = hr_go_hall_seat(self->hall, index);
    if (hr_go_duel_move(&self->games[index].duel, seat->search, moves, count))
        take_newest(self, index);
    else
        seat->mind = NULL;
}

static bool open_selfplay(void **out, const hr_run_config *config, const hr_go_network *network,
                          hr_team *team, size_t *bytes, hr_error *err) {
    selfplay *self = *out = calloc(1, sizeof *self);
    if (!self)
        return hr_no_memory(err);
    *self = (selfplay){.config = config, .network = network, .fetched_step = -1};
    const hr_go_settings *settings = config->task_settings;
    int size = network->shape.size;
    int visits = hr_max((int)settings->visits,
                        hr_max((int)settings->quick_visits, (int)settings->finish_visits));
    float lead_share = hr_go_lead_share(&network->shape, settings->lead_share);
    hr_go_hall_plan plan = {
        .network = network,
        .team = team,
        .preferences = {.lead_share = lead_share, .spare_eyes = settings->spare_eyes},
        .seats = (int)settings->concurrency,
        .visits = 2 * visits, // with the tree that is kept
        .evaluator = settings->evaluator,
        .searched = searched,
        .context = self};
    if (!hr_go_hall_open(&self->hall, &plan, bytes, err))
        return false;
    self->count = hr_go_hall_seats(self->hall);
    *bytes += network->weights.size + 2 * hr_go_prepared_bytes(network, size) +
              sizeof(uint16_t) * self->count * hr_go_most_turns(size) * (size * size + 6);
    return true;
}

static bool load(void *opaque, hr_error *err) {
    selfplay *self = opaque;
    const hr_go_shape *shape = &self->network->shape;
    self->games = calloc((size_t)self->count, sizeof *self->games);
    self->fetched = calloc(1, self->network->weights.size);
    if (!self->games || !self->fetched)
        return hr_no_memory(err);
    for (int i = 0; i < self->count; i++)
        if (!hr_go_duel_open(&self->games[i].duel, self->config->task_settings, shape, err))
            return false;
    for (size_t i = 0; i < HR_COUNT(self->minds); i++)
        if (!hr_go_prepared_open(&self->minds[i].prepared, self->network, shape->size, err))
            return false;
    return hr_go_hall_load(self->hall, err);
}

static void close_selfplay(void *opaque) {
    selfplay *self = opaque;
    hr_go_hall_close(self->hall);
    for (int i = 0; self->games && i < self->count; i++)
        hr_go_episode_free(&self->games[i].duel.episode);
    for (size_t i = 0; i < HR_COUNT(self->minds); i++) {
        hr_go_prepared_close(self->minds[i].prepared);
        hr_buf_free(&self->minds[i].published);
    }
    hr_buf_free(&self->published);
    free(self->games);
    free(self->fetched);
    free(self);
}

static void adopt_fetched(selfplay *self) {
    hr_go_mind *older = &self->minds[!self->newest];
    if (self->fetched_step < 0)
        return;
    for (int i = 0; i < self->count; i++)
        if (hr_go_hall_seat(self->hall, i)->mind == older)
            return;
    hr_go_prepared_update(older->prepared, self->fetched);
    hr_buf_free(&older->published);
    older->published = self->published;
    self->published = (hr_buf){0};
    older->key = hr_random_key((uint64_t)self->config->seed, (uint64_t)++self->updates);
    self->newest = !self->newest;
    self->step = self->fetched_step;
    self->fetched_step = -1;
}

static bool set_weights(void *opaque, const hr_buf *weights, int64_t step, hr_error *err) {
    selfplay *self = opaque;
    if (!hr_go_read_published(self->network, self->fetched, weights, err))
        return false;
    hr_buf_truncate(&self->published, 0);
    if (((const hr_go_settings *)self->config->task_settings)->evaluator)
        hr_buf_append(&self->published, weights->data, weights->size);
    if (!hr_buf_check(&self->published, err))
        return false;
    self->fetched_step = step;
    adopt_fetched(self);
    return true;
}

static bool has_room(void *opaque) {
    const selfplay *self = opaque;
    return self->taken < self->count;
}

static bool start(void *opaque, int64_t id, hr_error *err) {
    (void)err;
    selfplay *self = opaque;
    int index = 0;
    while (self->games[index].taken)
        index++;
    game *started = &self->games[index];
    started->id = id;
    started->taken = true;
    self->taken++;
    hr_go_duel_start(&started->duel, hr_go_hall_seat(self->hall, index)->search,
                     hr_random_key((uint64_t)self->config->seed, (uint64_t)id));
    started->duel.episode.first_version = self->step;
    take_newest(self, index);
    if (self->counted_at == 0)
        self->counted_at = hr_now();
    return true;
}

static bool advance(void *opaque, bool *worked, hr_error *err) {
    (void)err;
    selfplay *self = opaque;
    adopt_fetched(self);
    *worked = hr_go_hall_run(self->hall);
    return true;
}

// A curve is a sum over a count, so these count the microseconds since the last game.
static bool add_speeds(selfplay *self, size_t turns, hr_named_sums *curves, hr_error *err) {
    int64_t microseconds = llround(fmax(1, 1e6 * (hr_now() - self->counted_at)));
    int64_t evaluations = hr_go_hall_evaluations(self->hall) - self->counted_evaluations;
    self->counted_at += (double)microseconds / 1e6;
    self->counted_evaluations += evaluations;
    return hr_named_sums_add(curves, "speed/positions_per_s", 1e6 * (double)turns, microseconds,
                             err) &&
           hr_named_sums_add(curves, "speed/evaluations_per_s", 1e6 * (double)evaluations,
                             microseconds, err);
}

static bool add_resignation(const hr_go_duel *duel, hr_named_sums *curves, hr_error *err) {
    const hr_go_record *record = &duel->episode.record;
    bool judged = duel->audited && duel->resigned && record->ending != HR_GO_UNFINISHED;
    return hr_named_sums_add(curves, "game/resigned", duel->resigned != HR_GO_EMPTY, 1, err) &&
           (!judged || hr_named_sums_add(curves, "game/false_resignations",
                                         record->winner != hr_go_other(duel->resigned), 1, err));
}

static bool collect(void *opaque, const hr_go_episode **episode, int64_t *id, hr_named_sums *curves,
                    hr_error *err) {
    selfplay *self = opaque;
    for (int i = 0; i < self->count; i++) {
        game *ended = &self->games[i];
        if (!ended->taken || hr_go_hall_seat(self->hall, i)->mind)
            continue;
        ended->taken = false;
        self->taken--;
        *episode = &ended->duel.episode;
        *id = ended->id;
        return add_speeds(self, ended->duel.episode.record.count, curves, err) &&
               add_resignation(&ended->duel, curves, err);
    }
    return true;
}

const hr_go_source hr_go_selfplay = {.open = open_selfplay,
                                     .load = load,
                                     .close = close_selfplay,
                                     .set_weights = set_weights,
                                     .has_room = has_room,
                                     .start = start,
                                     .advance = advance,
                                     .collect = collect};
