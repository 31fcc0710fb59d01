#include "nn/optimizer.h"

#include "kernel/kernel.h"
#include "nn/muon.h"

#include <math.h>

enum { CHUNK = 1 << 16 };

static int chunk_count(size_t count) {
    return (int)((count + CHUNK - 1) / CHUNK);
}

static void lay_out_muon(hr_optimizer *optimizer) {
    const hr_weights *layout = optimizer->layout;
    optimizer->muon_scratch = hr_arena_take(&optimizer->arena, layout->count, sizeof(float *));
    for (size_t i = 0; i < layout->count; i++) {
        if (!layout->tensors[i].for_muon)
            continue;
        float *scratch = hr_arena_take(&optimizer->arena,
                                       hr_muon_scratch_floats(&layout->tensors[i]), sizeof(float));
        if (optimizer->muon_scratch)
            optimizer->muon_scratch[i] = scratch;
    }
}

int hr_optimizer_moment_count(const hr_optimizer_settings *settings) {
    return settings->kind == HR_SGD ? settings->momentum > 0 : 2;
}

static void lay_out(hr_optimizer *optimizer) {
    const hr_optimizer_settings *settings = &optimizer->settings;
    optimizer->moment_count = hr_optimizer_moment_count(settings);
    optimizer->gradient = hr_arena_take(&optimizer->arena, optimizer->count, sizeof(float));
    for (int i = 0; i < optimizer->moment_count; i++)
        optimizer->moments[i] = hr_arena_take(&optimizer->arena, optimizer->count, sizeof(float));
    optimizer->chunk_squares =
        hr_arena_take(&optimizer->arena, chunk_count(optimizer->count), sizeof(double));
    if (settings->kind == HR_MUON)
        lay_out_muon(optimizer);
}

size_t hr_optimizer_bytes(const hr_optimizer_settings *settings, const hr_weights *layout,
                          size_t count) {
    hr_optimizer optimizer = {.settings = *settings, .layout = layout, .count = count};
    lay_out(&optimizer);
    return optimizer.arena.used;
}

bool hr_optimizer_open(hr_optimizer *optimizer, const hr_optimizer_settings *settings,
                       const hr_weights *layout, size_t count, hr_error *err) {
    *optimizer = (hr_optimizer){.settings = *settings, .layout = layout, .count = count};
    lay_out(optimizer);
    if (!hr_arena_allocate(&optimizer->arena, err))
        return false;
    lay_out(optimizer);
    return true;
}

void hr_optimizer_close(hr_optimizer *optimizer) {
    hr_arena_free(&optimizer->arena);
}

static int chunk_size(const hr_optimizer *optimizer, int chunk) {
    size_t left = optimizer->count - (size_t)chunk * CHUNK;
    return left < CHUNK ? (int)left : CHUNK;
}

static void square_chunk(void *context, int chunk, int thread) {
    (void)thread;
    hr_optimizer *optimizer = context;
    const float *gradient = optimizer->gradient + (size_t)chunk * CHUNK;
    optimizer->chunk_squares[chunk] =
        hr_kernels.dot(gradient, gradient, chunk_size(optimizer, chunk));
}

typedef struct {
    hr_optimizer *optimizer;
    float *parameters;
    double rate;
    float clip_scale;
} update_job;

static void adamw(const update_job *job, size_t first, int count) {
    const hr_optimizer *optimizer = job->optimizer;
    const hr_optimizer_settings *settings = &optimizer->settings;
    float *restrict values = job->parameters + first;
    float *restrict means = optimizer->moments[0] + first;
    float *restrict squares = optimizer->moments[1] + first;
    const float *gradient = optimizer->gradient + first;
    double updates = (double)optimizer->updates;
    float step = (float)(job->rate / (1 - pow(settings->beta1, updates)));
    float root_scale = (float)(1 / sqrt(1 - pow(settings->beta2, updates)));
    float kept = (float)(1 - job->rate * settings->weight_decay);
    float new1 = (float)(1 - settings->beta1), new2 = (float)(1 - settings->beta2);
    float epsilon = (float)settings->epsilon, clip_scale = job->clip_scale;
    for (int i = 0; i < count; i++) {
        float g = gradient[i] * clip_scale;
        means[i] += new1 * (g - means[i]);
        squares[i] += new2 * (g * g - squares[i]);
        values[i] = values[i] * kept - step * means[i] / (sqrtf(squares[i]) * root_scale + epsilon);
    }
}

static void sgd(const update_job *job, size_t first, int count) {
    const hr_optimizer *optimizer = job->optimizer;
    float *restrict values = job->parameters + first;
    float *restrict gradient = optimizer->gradient + first;
    float decay = (float)optimizer->settings.weight_decay, rate = (float)job->rate;
    float momentum = (float)optimizer->settings.momentum, clip_scale = job->clip_scale;
    for (int i = 0; i < count; i++)
        gradient[i] = gradient[i] * clip_scale + decay * values[i];
    if (optimizer->moment_count) {
        float *restrict velocity = optimizer->moments[0] + first;
        for (int i = 0; i < count; i++)
            gradient[i] = velocity[i] = momentum * velocity[i] + gradient[i];
    }
    for (int i = 0; i < count; i++)
        values[i] -= rate * gradient[i];
}

static void update_chunk(void *context, int chunk, int thread) {
    (void)thread;
    const update_job *job = context;
    size_t first = (size_t)chunk * CHUNK;
    int count = chunk_size(job->optimizer, chunk);
    if (job->parameters)
        (job->optimizer->settings.kind == HR_ADAMW ? adamw : sgd)(job, first, count);
    memset(job->optimizer->gradient + first, 0, count * sizeof(float));
}

static void update_tensor(void *context, int index, int thread) {
    (void)thread;
    const update_job *job = context;
    const hr_optimizer *optimizer = job->optimizer;
    const hr_tensor *tensor = &optimizer->layout->tensors[index];
    size_t first = tensor->offset / sizeof(float);
    if (tensor->for_muon)
        hr_muon_apply(&(hr_muon_update){tensor, job->parameters + first,
                                        optimizer->moments[0] + first, optimizer->gradient + first,
                                        job->clip_scale, (float)job->rate,
                                        (float)optimizer->settings.weight_decay},
                      optimizer->muon_scratch[index]);
    else
        adamw(job, first, (int)(hr_tensor_bytes(tensor) / sizeof(float)));
    memset(optimizer->gradient + first, 0, hr_tensor_bytes(tensor));
}

double hr_optimizer_step(hr_optimizer *optimizer, hr_team *team, float *parameters, double rate) {
    int chunks = chunk_count(optimizer->count);
    hr_team_run(team, chunks, square_chunk, optimizer);
    double squares = 0;
    for (int i = 0; i < chunks; i++)
        squares += optimizer->chunk_squares[i];
    if (optimizer->total_squares)
        squares = optimizer->total_squares(optimizer->context, squares);
    double norm = sqrt(squares), clip = optimizer->settings.clip;
    update_job job = {optimizer, NULL, rate, clip > 0 ? (float)fmin(1, clip / (norm + 1e-6)) : 1};
    if (isfinite(norm)) {
        job.parameters = parameters;
        optimizer->updates++;
    }
    if (job.parameters && optimizer->settings.kind == HR_MUON)
        hr_team_run(team, (int)optimizer->layout->count, update_tensor, &job);
    else
        hr_team_run(team, chunks, update_chunk, &job);
    return norm;
}
