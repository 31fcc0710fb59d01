// The convolutions on one core, in GFLOP/s counted as direct sums. Each call takes the next of a
// tower's filters, so that weights come from as far away as they do in a network.
#include "nn/conv.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/random.h"
#include "kernel/kernel.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { LAYERS = 8, TAPS = 9 };
enum { FORWARD, ROUNDED, BACKWARD, GRADIENT, FILTERS, KINDS };

static const double turn_s = 0.02;

static const char usage[] =
    "Usage: conv [SIZE IN OUT BOARDS]...\n\n"
    "SIZE is from 2 to 19, IN and OUT are multiples of 16, and no number is "
    "above 512.\nWithout arguments, the usual shapes are timed.\n";

typedef struct {
    hr_conv_shape shape;
    int boards;
    float *filter, *d_filter, *in, *out, *d_in, *scratch, *transformed[LAYERS];
} tower;

static float *take(hr_arena *arena, size_t count) {
    float *values = hr_arena_take(arena, count, sizeof *values);
    hr_random random = {count};
    for (size_t i = 0; values && i < count; i++)
        values[i] = (float)hr_random_uniform(&random) - 0.5F;
    return values;
}

static void lay_out(tower *t, hr_arena *arena) {
    size_t points = (size_t)t->boards * t->shape.size * t->shape.size;
    t->filter = take(arena, (size_t)TAPS * t->shape.in * t->shape.out);
    t->d_filter = take(arena, (size_t)TAPS * t->shape.in * t->shape.out);
    t->in = take(arena, points * t->shape.in);
    t->d_in = take(arena, points * t->shape.in);
    t->out = take(arena, points * t->shape.out);
    t->scratch = take(arena, hr_conv_scratch_floats(t->shape, t->boards));
    for (int i = 0; i < LAYERS; i++)
        t->transformed[i] =
            hr_arena_take(arena, hr_conv_transformed_floats(t->shape), sizeof(float));
}

static void run_layer(const tower *t, int kind, float *weights) {
    hr_conv_finish activate = {.bias = t->filter, .relu = true}, gate = {.gate = t->in};
    if (kind == FORWARD) {
        hr_conv_forward(t->shape, t->boards, t->out, t->in, weights, activate, t->scratch);
    } else if (kind == ROUNDED) {
        hr_conv_forward_rounded(t->shape, t->boards, t->out, t->in, weights, activate, t->scratch);
    } else if (kind == BACKWARD) {
        hr_conv_backward(t->shape, t->boards, t->d_in, t->out, weights, gate, t->scratch);
    } else if (kind == GRADIENT) {
        hr_conv_gradient(t->shape, t->boards, weights, t->out, t->in, t->scratch);
    } else {
        hr_conv_add_gradient(t->shape, t->d_filter, weights);
        hr_conv_transform_backward(t->shape, weights, t->filter);
        hr_conv_transform(t->shape, weights, t->filter);
    }
}

// For a layer, in the fastest pass through the tower.
static double seconds_of(const tower *t, int kind) {
    for (int i = 0; i < LAYERS; i++)
        (kind == ROUNDED ? hr_conv_transform_rounded
                         : hr_conv_transform)(t->shape, t->transformed[i], t->filter);
    double best = INFINITY, end = hr_now() + turn_s;
    for (int pass = 0; pass < 3 || hr_now() < end; pass++) {
        double start = hr_now();
        for (int i = 0; i < LAYERS; i++)
            run_layer(t, kind, t->transformed[i]);
        best = fmin(best, hr_now() - start);
    }
    return best / LAYERS;
}

static bool measure(hr_conv_shape shape, int boards, hr_error *err) {
    tower t = {.shape = shape, .boards = boards};
    hr_arena arena = {0};
    lay_out(&t, &arena);
    if (!hr_arena_allocate(&arena, err))
        return false;
    lay_out(&t, &arena);
    double flops = 2.0 * TAPS * boards * shape.size * shape.size * shape.in * shape.out;
    printf("%4d %4d %4d %6d", shape.size, shape.in, shape.out, boards);
    for (int kind = 0; kind < FILTERS; kind++)
        printf(" %8.0f", flops / seconds_of(&t, kind) / 1e9);
    printf(" %10.0f\n", seconds_of(&t, FILTERS) * 1e6);
    hr_arena_free(&arena);
    return true;
}

static bool measure_usual(hr_error *err) {
    static const int channels[][2] = {{16, 32}, {32, 32}, {48, 48}, {64, 64}, {96, 96}};
    static const int batches[] = {4, 12, 32};
    bool ok = true;
    for (int size = 7; size <= 9; size += 2)
        for (int i = 0; i < 5 * 3; i++)
            ok = ok && measure((hr_conv_shape){size, channels[i / 3][0], channels[i / 3][1]},
                               batches[i % 3], err);
    for (int width = 64; width <= 128; width *= 2)
        for (int boards = 1; boards <= 8; boards *= 2)
            ok = ok && measure((hr_conv_shape){19, width, width}, boards, err);
    return ok;
}

static bool read_case(char **words, hr_conv_shape *shape, int *boards) {
    int *fields[] = {&shape->size, &shape->in, &shape->out, boards};
    for (int i = 0; i < 4; i++) {
        char *rest = NULL;
        long number = words[i] ? strtol(words[i], &rest, 10) : 0;
        if (number < 1 || number > 512 || *rest)
            return false;
        *fields[i] = (int)number;
    }
    return shape->size >= 2 && shape->size <= 19 && (shape->in | shape->out) % HR_PANEL == 0;
}

int main(int argc, char **argv) {
    hr_conv_shape shape;
    int boards;
    for (int i = 1; i < argc; i += 4) {
        if (!read_case(argv + i, &shape, &boards)) {
            fputs(usage, stderr);
            return 2;
        }
    }
    hr_error err = {0};
    bool ok = hr_kernels_init(&err);
    if (ok)
        puts("size   in  out boards  forward  rounded backward gradient filters/us");
    for (int i = 1; ok && i < argc; i += 4)
        ok = read_case(argv + i, &shape, &boards) && measure(shape, boards, &err);
    if (ok && (argc > 1 || measure_usual(&err)))
        return 0;
    fprintf(stderr, "conv: %s\n", err.message);
    return 1;
}
