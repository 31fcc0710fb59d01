// A batch is cut into parts by its size alone. A thread takes a whole part forward and back, into
// that part's own sums, and these are added in order.
#include "go/net/loss.h"

#include <stdlib.h>

enum {
    MAX_PARTS = 16,
    PART_POINTS = 1500,        // fewer would not repay the adding of a part's sums
    ALL_SUMS_BYTES = 256 << 20 // beyond two parts
};

typedef struct {
    hr_go_flow flow;
    hr_go_sample *samples;
} worker;

typedef struct {
    hr_go_layer *sums; // zero between batches
    hr_go_losses losses;
} part;

struct hr_go_trainer {
    const hr_go_network *network;
    hr_team *team;
    int boards, most_parts; // the first is what a thread takes through the layers at once
    hr_go_layer *layers;
    worker *workers;
    part parts[MAX_PARTS];
    hr_arena arena;
};

static void lay_out(hr_go_trainer *trainer, int threads) {
    const hr_go_shape *shape = &trainer->network->shape;
    hr_arena *arena = &trainer->arena;
    size_t sums_bytes = hr_go_prepared_bytes(trainer->network, shape->size);
    trainer->most_parts = MAX_PARTS;
    while (trainer->most_parts > 2 && trainer->most_parts * sums_bytes > ALL_SUMS_BYTES)
        trainer->most_parts /= 2;
    trainer->boards = 2 * hr_go_flow_best_boards(shape, shape->size);
    trainer->layers = hr_go_layers_take(arena, shape, shape->size, true);
    trainer->workers = hr_arena_take(arena, threads, sizeof *trainer->workers);
    for (int i = 0; i < threads; i++) {
        worker next = {.flow = hr_go_flow_take(arena, shape, shape->size, trainer->boards, true)};
        next.samples = hr_arena_take(arena, trainer->boards, sizeof *next.samples);
        if (trainer->workers)
            trainer->workers[i] = next;
    }
    for (int i = 0; i < trainer->most_parts; i++)
        trainer->parts[i].sums = hr_go_layers_take(arena, shape, shape->size, false);
}

size_t hr_go_trainer_bytes(const hr_go_network *network, int threads) {
    hr_go_trainer trainer = {.network = network};
    lay_out(&trainer, threads);
    return trainer.arena.used;
}

bool hr_go_trainer_open(hr_go_trainer **out, const hr_go_network *network, hr_team *team,
                        hr_error *err) {
    *out = NULL;
    hr_go_trainer *trainer = calloc(1, sizeof *trainer);
    if (!trainer)
        return hr_no_memory(err);
    trainer->network = network;
    trainer->team = team;
    lay_out(trainer, hr_team_threads(team));
    if (!hr_arena_allocate(&trainer->arena, err)) {
        free(trainer);
        return false;
    }
    lay_out(trainer, hr_team_threads(team));
    *out = trainer;
    return true;
}

void hr_go_trainer_close(hr_go_trainer *trainer) {
    if (trainer)
        hr_arena_free(&trainer->arena);
    free(trainer);
}

typedef struct {
    hr_go_trainer *trainer;
    const float *values;
    float *gradient;
    int count, parts;
    hr_go_sample_fn *draw;
    void *context;
    hr_go_losses scales;
} batch;

static void prepare_layer(void *context, int index, int thread) {
    (void)thread;
    const batch *job = context;
    const hr_go_network *network = job->trainer->network;
    hr_go_layer_update(job->trainer->layers, index, network, network->shape.size, job->values,
                       job->gradient != NULL);
}

static void run_part(void *context, int index, int thread) {
    const batch *job = context;
    hr_go_trainer *trainer = job->trainer;
    const hr_go_flow *flow = &trainer->workers[thread].flow;
    hr_go_sample *samples = trainer->workers[thread].samples;
    hr_go_losses losses = {0};
    int first = (int)((int64_t)job->count * index / job->parts);
    int end = (int)((int64_t)job->count * (index + 1) / job->parts);
    for (int boards; first < end; first += boards) {
        boards = hr_ceil_div(end - first, hr_ceil_div(end - first, trainer->boards));
        for (int i = 0; i < boards; i++) {
            job->draw(job->context, first + i, &samples[i]);
            hr_go_flow_put(flow, i, &samples[i].input, samples[i].symmetry);
        }
        hr_go_flow_forward(flow, trainer->layers, boards, true);
        for (int i = 0; i < boards; i++)
            hr_go_loss(flow->shape, &samples[i], &job->scales, &flow->slots[i].logits, &losses);
        if (job->gradient)
            hr_go_flow_backward(flow, trainer->layers, trainer->parts[index].sums, boards);
    }
    trainer->parts[index].losses = losses;
}

static void move_sums(float *restrict to, float *restrict from, size_t count) {
    for (size_t i = 0; i < count; i++) {
        to[i] += from[i];
        from[i] = 0;
    }
}

static void gather_layer(void *context, int index, int thread) {
    (void)thread;
    const batch *job = context;
    const hr_go_network *network = job->trainer->network;
    const hr_tensor *matrix = &network->weights.tensors[2 * index];
    const hr_go_layer *total = &job->trainer->parts[0].sums[index];
    for (int i = 1; i < job->parts; i++) {
        const hr_go_layer *sums = &job->trainer->parts[i].sums[index];
        move_sums(total->weight, sums->weight, total->floats);
        move_sums(total->bias, sums->bias, total->out);
    }
    float *d_matrix = job->gradient + hr_go_place(matrix, 0, 0);
    move_sums(job->gradient + hr_go_place(matrix + 1, 0, 0), total->bias, total->out);
    if (index < hr_go_conv_count(&network->shape)) {
        hr_conv_add_gradient(hr_go_conv_shape(total, network->shape.size), d_matrix, total->weight);
        memset(total->weight, 0, total->floats * sizeof(float));
    } else {
        move_sums(d_matrix, total->weight, total->floats);
    }
}

// A power of two, which the usual numbers of threads share evenly.
static int count_parts(const hr_go_trainer *trainer, int count) {
    int size = trainer->network->shape.size, parts = trainer->most_parts;
    while (parts > 1 && (int64_t)count * size * size < (int64_t)parts * PART_POINTS)
        parts /= 2;
    return parts;
}

static void add_scaled(hr_go_losses *sum, const hr_go_losses *terms, double scale) {
    sum->policy += scale * terms->policy;
    sum->value += scale * terms->value;
    sum->reply += scale * terms->reply;
    sum->lead += scale * terms->lead;
    sum->ownership += scale * terms->ownership;
}

double hr_go_trainer_run(hr_go_trainer *trainer, const float *values, int count,
                         hr_go_sample_fn *draw, void *context, const hr_go_losses *coefficients,
                         float *gradient, hr_go_losses *losses) {
    batch job = {.trainer = trainer,
                 .values = values,
                 .count = count,
                 .parts = count_parts(trainer, count),
                 .draw = draw,
                 .context = context};
    job.gradient = gradient;
    double share = 1.0 / hr_max(1, count);
    add_scaled(&job.scales, coefficients, share);
    int layers = hr_go_layer_count(&trainer->network->shape);
    hr_team_enter(trainer->team);
    hr_team_run(trainer->team, layers, prepare_layer, &job);
    hr_team_run(trainer->team, job.parts, run_part, &job);
    if (gradient)
        hr_team_run(trainer->team, layers, gather_layer, &job);
    hr_team_leave(trainer->team);
    *losses = (hr_go_losses){0};
    for (int i = 0; i < job.parts; i++)
        add_scaled(losses, &trainer->parts[i].losses, share);
    return coefficients->policy * losses->policy + coefficients->value * losses->value +
           coefficients->reply * losses->reply + coefficients->lead * losses->lead +
           coefficients->ownership * losses->ownership;
}
