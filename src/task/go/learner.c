// Trains on positions drawn from the window, and keeps a moving average of the weights.
#include "base/log.h"
#include "comm/comm.h"
#include "go/remote.h"
#include "run/folder.h"
#include "task/go/arrays.h"
#include "task/go/go.h"
#include "task/go/open.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <xxhash.h>

// Early on the average reaches back over this share of the updates, so that it forgets the start.
static const double early_reach = 0.125;

typedef struct {
    const hr_run_config *config;
    const hr_go_settings *settings;
    hr_team *team;
    hr_go_network network, average;
    json_t *origin; // what tells the starting network from others
    hr_go_trainer *trainer;
    const hr_draw *draws;
    double loss; // with `losses`, summed over the step's updates
    hr_go_losses losses;
} learner;

// A run may have trained on since, so it is known by when it began, and a file by its weights.
static bool find_origin(learner *self, hr_error *err) {
    const char *model = self->settings->model;
    const hr_weights *weights = &self->network.weights;
    if (!model) {
        self->origin = json_string("unset");
    } else if (hr_run_exists(model)) {
        hr_run_record record;
        if (!hr_run_record_load(&record, model, err))
            return false;
        json_decref(record.identity);
        self->origin = json_sprintf("the run begun at %.3f", record.started);
    } else {
        self->origin = json_sprintf("the network %016" PRIx64,
                                    (uint64_t)XXH3_64bits(weights->data, weights->size));
    }
    return self->origin || hr_no_memory(err);
}

static bool open_learner(void **out, const hr_run_config *config, hr_team *team, size_t *bytes,
                         hr_error *err) {
    learner *self = *out = calloc(1, sizeof *self);
    if (!self)
        return hr_no_memory(err);
    *self = (learner){.config = config, .settings = config->task_settings, .team = team};
    if (!hr_go_open_start(&self->network, config, err) ||
        !hr_go_network_plan(&self->average, self->network.shape, err))
        return false;
    if (config->shard && config->comm)
        hr_log("a Go network is small, so every rank holds all of it, whatever learn.shard says");
    *bytes =
        2 * self->network.weights.size + hr_go_trainer_bytes(&self->network, hr_team_threads(team));
    return find_origin(self, err);
}

static bool load(void *opaque, hr_error *err) {
    learner *self = opaque;
    if (self->config->outside)
        return true;
    if (!hr_weights_allocate(&self->average.weights, err))
        return false;
    memcpy(self->average.weights.data, self->network.weights.data, self->network.weights.size);
    return hr_go_trainer_open(&self->trainer, &self->network, self->team, err);
}

static void close_learner(void *opaque) {
    learner *self = opaque;
    json_decref(self->origin);
    hr_go_trainer_close(self->trainer);
    hr_go_network_free(&self->network);
    hr_go_network_free(&self->average);
    free(self);
}

static hr_weights *parameters(void *opaque) {
    return &((learner *)opaque)->network.weights;
}

static json_t *identity(void *opaque) {
    const learner *self = opaque;
    json_t *identity = hr_go_identity_of(&self->network.shape);
    json_object_set(identity, "model", self->origin);
    return identity;
}

static hr_type published_type(void *opaque) {
    (void)opaque;
    return HR_F32;
}

// Actors then need not open `model` at the same moment, which a live run may have moved on from.
static bool starts_untrained(void *opaque) {
    (void)opaque;
    return false;
}

const hr_learner_calls hr_go_learner = {.open = open_learner,
                                        .load = load,
                                        .close = close_learner,
                                        .parameters = parameters,
                                        .identity = identity,
                                        .published_type = published_type,
                                        .starts_untrained = starts_untrained};

static size_t sample_size(void *opaque) {
    return hr_go_sample_size(((const learner *)opaque)->network.shape.size);
}

static bool unpack(void *opaque, const hr_buf *record, hr_buf *samples, hr_error *err) {
    const learner *self = opaque;
    hr_go_episode episode;
    bool ok = hr_go_episode_decode(&episode, record->data, record->size, err) &&
              hr_go_samples_append(samples, &episode, &self->network.shape,
                                   self->settings->value_mix, err);
    hr_go_episode_free(&episode);
    return ok;
}

static void draw(void *opaque, int index, hr_go_sample *sample) {
    const learner *self = opaque;
    hr_go_sample_expand(sample, self->draws[index].sample, self->network.shape.size);
    sample->symmetry = self->draws[index].seed % 8;
}

static void report(json_t *metrics, const char *key, double *sum, double value, int update) {
    *sum = (update ? *sum : 0) + value;
    json_object_set_new(metrics, key, hr_json_float((float)(*sum / (update + 1))));
}

static hr_go_losses scaled(hr_go_losses losses, double scale) {
    return (hr_go_losses){losses.policy * scale, losses.value * scale, losses.reply * scale,
                          losses.lead * scale, losses.ownership * scale};
}

// Each rank takes a run of the draws, whose means count by their share of the batch.
static double run_batch(learner *self, const hr_draw *draws, size_t count, float *gradient,
                        hr_go_losses *losses) {
    hr_comm *comm = self->config->comm;
    size_t rank = (size_t)hr_comm_rank(comm), ranks = (size_t)hr_comm_count(comm);
    size_t first = count * rank / ranks, own = count * (rank + 1) / ranks - first;
    double share = (double)own / (double)count, loss = 0;
    hr_go_losses coefficients = scaled(self->settings->weights, share);
    self->draws = draws + first;
    *losses = (hr_go_losses){0};
    if (own > 0)
        loss = hr_go_trainer_run(self->trainer, (const float *)self->network.weights.data, (int)own,
                                 draw, self, &coefficients, gradient, losses);
    *losses = scaled(*losses, share);
    double *parts[] = {&loss,          &losses->policy, &losses->value,
                       &losses->reply, &losses->lead,   &losses->ownership};
    hr_comm_sum_each(comm, parts, HR_COUNT(parts));
    return loss;
}

static bool compute(void *opaque, const hr_draw *draws, size_t count, int update, float *gradient,
                    json_t *metrics, hr_error *err) {
    (void)err;
    learner *self = opaque;
    hr_go_losses losses, *sums = &self->losses;
    double loss = run_batch(self, draws, count, gradient, &losses);
    report(metrics, "loss", &self->loss, loss, update);
    report(metrics, "policy_loss", &sums->policy, losses.policy, update);
    report(metrics, "value_loss", &sums->value, losses.value, update);
    if (self->network.shape.architecture == HR_GO_FAST) {
        report(metrics, "reply_loss", &sums->reply, losses.reply, update);
        report(metrics, "lead_loss", &sums->lead, losses.lead, update);
        report(metrics, "ownership_loss", &sums->ownership, losses.ownership, update);
    }
    return true;
}

const hr_window_calls hr_go_window = {.group_name = "games",
                                      .sample_name = "positions",
                                      .sample_size = sample_size,
                                      .unpack = unpack,
                                      .compute = compute,
                                      .challenge = hr_go_challenge};

static json_t *describe(void *opaque) {
    return hr_go_describe_shape(&((learner *)opaque)->network.shape);
}

static bool pack(void *opaque, const hr_stored_group *groups, const hr_draw *draws, int lanes,
                 hr_arrays *arrays, json_t *metrics, hr_error *err) {
    (void)groups, (void)metrics;
    const learner *self = opaque;
    int64_t batch = self->config->batch;
    return batch % lanes == 0
               ? hr_go_pack(draws, batch, self->network.shape.size, arrays, err)
               : hr_reject(err,
                           "learn.batch is %" PRId64 ", but must be a multiple of the %d devices",
                           batch, lanes);
}

const hr_outside_calls hr_go_outside = {describe, pack};

static hr_weights *average(void *opaque) {
    return &((learner *)opaque)->average.weights;
}

static void follow(void *opaque, int64_t updates) {
    learner *self = opaque;
    float *restrict means = (float *)self->average.weights.data;
    const float *restrict values = (const float *)self->network.weights.data;
    float rate = (float)(1 / fmin(self->settings->average, 1 + early_reach * (double)updates));
    size_t count = self->network.weights.size / sizeof(float);
    for (size_t i = 0; i < count; i++)
        means[i] += rate * (values[i] - means[i]);
}

const hr_kept_calls hr_go_average = {.tensors = average, .follow = follow};
